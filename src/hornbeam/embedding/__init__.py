"""Word vectors: word2vec in one process or on parameter servers. See docs/word2vec.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.embedding.distributed import DistributedResult, DistributedWord2Vec
    from hornbeam.embedding.job import JobResult, Word2VecJob
    from hornbeam.embedding.vectors import KeyedVectors
    from hornbeam.embedding.word2vec import Word2Vec

__all__ = [
    "DistributedResult",
    "DistributedWord2Vec",
    "JobResult",
    "KeyedVectors",
    "Word2Vec",
    "Word2VecJob",
]

# Loaded on first use, so that predicting from a text column does not load the trainer.
_MODULES = {
    "DistributedResult": "distributed",
    "DistributedWord2Vec": "distributed",
    "JobResult": "job",
    "KeyedVectors": "vectors",
    "Word2Vec": "word2vec",
    "Word2VecJob": "job",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
