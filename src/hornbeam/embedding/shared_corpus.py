"""One corpus from every rank's part: the parts in rank order, divided again among the workers.

The vocabulary and each token's place come out as if one process had read it all, so how the text
was divided cannot change the result.
"""

import collections
from dataclasses import dataclass

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.embedding.corpus import PIECE, Source, TokenStore, read_corpus
from hornbeam.embedding.sentences import Word
from hornbeam.embedding.settings import Settings
from hornbeam.embedding.vocabulary import Vocabulary, choose_words
from hornbeam.runtime.kernel import Array


@dataclass(frozen=True)
class SharedCorpus:
    vocabulary: Vocabulary
    tokens: TokenStore  # this rank's part
    bounds: list[int]  # rank r read the places from bounds[r] up to bounds[r + 1]
    sentences: int
    words: int

    def checksum(self, comm: Communicator) -> int:
        """A number that changes with any token or its place."""
        total, place = 0, self.bounds[comm.rank]
        for piece in self.tokens.pieces():
            places = np.arange(place + 1, place + 1 + len(piece))
            total += int(np.dot(piece.astype(np.int64), places * places))
            place += len(piece)
        return int(sum(comm.allgather_json(total % 2**64)) % 2**64)

    def redistribute(self, comm: Communicator, wanted: list[tuple[int, int]]) -> TokenStore:
        """The places `wanted[comm.rank]`, fetched in pieces from the ranks that have them."""
        if comm.size == 1:
            return self.tokens
        first, stop = self.bounds[comm.rank : comm.rank + 2]

        def local(start: int, end: int) -> Array:
            start, end = max(start, first), min(end, stop)
            return self.tokens.read(*((start - first, end - first) if start < end else (0, 0)))

        mine = TokenStore(wanted[comm.rank][0])
        for done in range(0, max(end - start for start, end in wanted), PIECE):
            parts = [local(start + done, min(start + done + PIECE, end)) for start, end in wanted]
            for part in comm.alltoall(parts):
                mine.append(part)
        return mine


def read_together(comm: Communicator, source: Source, settings: Settings) -> SharedCorpus:
    corpus = read_corpus(source)
    totals: collections.Counter[Word] = collections.Counter()
    # Two lists, because JSON would turn the integer keys of a dict into strings.
    counted = [corpus.words, corpus.counts.tolist()]
    for words, counts in comm.allgather_json(counted) if comm.size > 1 else [counted]:
        totals.update(dict(zip(words, counts, strict=True)))
    vocabulary = choose_words(totals.items(), settings)
    tokens = corpus.renumbered(vocabulary.index())
    sizes = np.array(comm.allgather_json([len(tokens), corpus.sentences]))
    bounds = [0, *np.cumsum(sizes[:, 0]).tolist()]
    return SharedCorpus(vocabulary, tokens, bounds, int(sizes[:, 1].sum()), totals.total())
