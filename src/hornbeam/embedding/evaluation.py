"""The two standard tests of word vectors: analogy questions, and word pairs scored by people."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.embedding.sentences import Word
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array

_SCORES_AT_ONCE = 1 << 24


def lengths(vectors: Array) -> Array:
    """The length of each vector, and 1 for a zero vector, which then has cosine 0 with all."""
    length = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return np.where(length > 0, length, np.float32(1))


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors / lengths(vectors)[..., None])


class WordLookup:
    """Finds words, perhaps in any letter case. Of several spellings the most frequent is used."""

    def __init__(self, words: list[Word], ignore_case: bool) -> None:
        self.fold = str.upper if ignore_case else str
        self.rows: dict[str, int] = {}
        self.first_spelling = np.array(
            [self.rows.setdefault(self.fold(str(word)), row) for row, word in enumerate(words)],
            np.int64,
        )


def _lines(path: str | os.PathLike[str], encoding: str) -> Iterator[tuple[int, str]]:
    try:
        text = Path(path).read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not {encoding} text ({error.reason}).") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            yield number, line.strip()


def analogies(
    path: str | os.PathLike[str], words: WordLookup, vectors: Array, count_unknown: bool
) -> tuple[float, list[dict[str, Any]]]:
    sections: list[dict[str, Any]] = []
    asked = []
    for number, line in _lines(path, "utf8"):
        if line.startswith(":") or not sections:
            name = line[1:].strip() if line.startswith(":") else ""
            sections.append({"section": name, "correct": [], "incorrect": []})
        if line.startswith(":"):
            continue
        question = tuple(words.fold(line).split())
        if len(question) != 4:
            raise DataError(f"{path}, line {number}: an analogy is four words; got {line[:80]!r}.")
        if all(word in words.rows for word in question):
            asked.append((sections[-1], question))
        elif count_unknown:
            sections[-1]["incorrect"].append(question)
    rows = np.array([[words.rows[word] for word in question] for _, question in asked], np.int64)
    for (section, question), right in zip(asked, _answers(rows, words, vectors), strict=True):
        section["correct" if right else "incorrect"].append(question)
    total: dict[str, Any] = {"section": "Total accuracy"}
    for verdict in ("correct", "incorrect"):
        total[verdict] = [question for section in sections for question in section[verdict]]
    answered = len(total["correct"]) + len(total["incorrect"])
    if not answered:
        raise DataError(f"No question in {path} has all four words in the vocabulary.")
    return len(total["correct"]) / answered, [*sections, total]


def _answers(questions: Array, words: WordLookup, vectors: Array) -> Iterator[bool]:
    """Whether each question's last word is the nearest, in any spelling, bar the first three."""
    spelling = words.first_spelling
    units = unit_rows(vectors[: len(spelling)])
    respelled = np.flatnonzero(spelling != np.arange(len(spelling)))
    step = max(1, _SCORES_AT_ONCE // max(1, len(units)))
    for start in range(0, len(questions), step):
        a, b, c, expected = questions[start : start + step].T
        scores = (units[b] - units[a] + units[c]) @ units.T
        for given in (a, b, c):
            scores[np.arange(len(given)), given] = -np.inf
            question, column = np.nonzero(given[:, None] == spelling[respelled])
            scores[question, respelled[column]] = -np.inf
        yield from (spelling[scores.argmax(axis=1)] == expected).tolist()


def word_pairs(
    path: str | os.PathLike[str],
    delimiter: str,
    encoding: str,
    words: WordLookup,
    vectors: Array,
    count_unknown: bool,
) -> tuple[Any, Any, float]:
    from scipy import stats

    given, found, unknown = [], [], 0
    for position, (number, line) in enumerate(_lines(path, encoding)):
        fields = [field.strip() for field in line.split(delimiter)]
        try:
            first, second, score = fields[0], fields[1], float(fields[2])
        except (IndexError, ValueError):
            if position == 0 and len(fields) >= 3 and not fields[2][:1].isdigit():
                continue  # column names
            raise DataError(
                f"{path}, line {number}: expected two words and a score, separated by "
                f"delimiter={delimiter!r}; got {line[:80]!r}."
            ) from None
        rows = [words.rows.get(words.fold(word), -1) for word in (first, second)]
        unknown += -1 in rows
        if -1 not in rows or count_unknown:
            given.append(score)
            found.append(0.0 if -1 in rows else float(np.dot(*unit_rows(vectors[rows]))))
    if len(given) < 2:
        raise DataError(f"Fewer than two pairs of {path} have both words in the vocabulary.")
    pairs = len(given) if count_unknown else len(given) + unknown
    return stats.pearsonr(given, found), stats.spearmanr(given, found), 100 * unknown / pairs
