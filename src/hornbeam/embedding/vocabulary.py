"""The words that get vectors: the most frequent first, and equally frequent ones by spelling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hornbeam.embedding.sentences import Word
from hornbeam.embedding.settings import Settings
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array

# Rows are numbered in 32 bits, and a word has up to three.
MAX_WORDS = 1 << 29

TrimRule: TypeAlias = Callable[[Any, int, int], int | None]
_RULE_DISCARD, _RULE_KEEP = 1, 2


@dataclass(frozen=True)
class Vocabulary:
    words: list[Word]
    counts: Array

    def __len__(self) -> int:
        return len(self.words)

    def index(self) -> dict[Word, int]:
        return {word: number for number, word in enumerate(self.words)}


def choose_words(
    counted: Iterable[tuple[Word, int]],
    settings: Settings,
    trim_rule: TrimRule | None = None,
    known: Vocabulary | None = None,
) -> Vocabulary:
    """The vocabulary for these counts. Words already `known` keep their places."""
    totals = dict(zip(known.words, known.counts.tolist(), strict=True)) if known else {}
    fresh, seen = [], 0
    for word, count in counted:
        seen += 1
        verdict = trim_rule(word, count, settings.min_count) if trim_rule else None
        if word in totals:
            totals[word] += count
        elif verdict == _RULE_KEEP or (verdict != _RULE_DISCARD and count >= settings.min_count):
            fresh.append((-count, isinstance(word, str), word))
    limit = min(settings.max_vocab_size or MAX_WORDS + 1, settings.max_final_vocab or MAX_WORDS + 1)
    totals.update((word, -count) for count, _, word in sorted(fresh)[: max(0, limit - len(totals))])
    if not seen:
        raise DataError("The vocabulary is empty: the corpus has no words.")
    if not totals:
        raise DataError(
            f"The vocabulary is empty: none of the {seen} distinct words occurs "
            f"min_count={settings.min_count} times. Lower min_count, or give more text."
        )
    if len(totals) > MAX_WORDS:
        raise DataError(f"The vocabulary has over {MAX_WORDS} words. Set max_final_vocab.")
    return Vocabulary(list(totals), np.array(list(totals.values()), np.int64))
