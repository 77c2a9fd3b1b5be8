"""A word2vec model on disk, with all that is needed to train on: a NumPy `.npz` without pickles.

`docs/word2vec.md` describes it.
"""

import dataclasses
import json
import os
import zipfile
from pathlib import Path

import numpy as np

from hornbeam.embedding.settings import Settings
from hornbeam.embedding.vocabulary import Vocabulary
from hornbeam.errors import ModelFileError
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array

FORMAT = "hornbeam word2vec"
VERSION = 2
PROGRESS = ("epochs_trained", "corpus_count", "corpus_total_words")


@dataclasses.dataclass(frozen=True)
class StoredModel:
    settings: Settings
    vocabulary: Vocabulary
    weights: Array
    progress: dict[str, int]


def save(path: str | os.PathLike[str], model: StoredModel) -> None:
    header = {
        "format": FORMAT,
        "version": 1 if all(isinstance(w, str) for w in model.vocabulary.words) else VERSION,
        "settings": dataclasses.asdict(model.settings),
        "words": model.vocabulary.words,
        "progress": model.progress,
    }
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, header=text, counts=model.vocabulary.counts, weights=model.weights)


def load(path: str | os.PathLike[str]) -> StoredModel:
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(
                f"{path} was not written by Word2Vec.save. Vectors in the word2vec formats, "
                "which gensim can write too, load with KeyedVectors.load_word2vec_format."
            )
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as arrays:
                return _checked(arrays["header"], arrays["counts"], arrays["weights"])
        except (ValueError, KeyError, TypeError, EOFError, OSError, zipfile.BadZipFile) as error:
            raise ModelFileError(f"{path} is not a usable word2vec model: {error}") from None


def _checked(text: Array, counts: Array, weights: Array) -> StoredModel:
    header = json.loads(text.tobytes())
    if header["format"] != FORMAT or header["version"] not in (1, VERSION):
        raise ValueError(f"it has format version {header['version']}; upgrade Hornbeam.")
    settings, words = Settings.from_mapping(header["settings"]), list(header["words"])
    if not words or not set(map(type, words)) <= {str, int} or len(set(words)) != len(words):
        raise ValueError("its words are not distinct strings or integers.")
    if counts.dtype != np.int64 or counts.shape != (len(words),) or counts.min() < 1:
        raise ValueError("its counts do not fit its words.")
    if counts.sum(dtype=np.float64) > 2.0**62:
        raise ValueError("its counts are too large.")
    shape = (settings.rows_per_word * len(words), settings.vector_size)
    if weights.dtype != np.float32 or weights.shape != shape or not np.isfinite(weights).all():
        raise ValueError(f"its weights are not finite float32 values of shape {shape}.")
    progress = {name: int(header["progress"][name]) for name in PROGRESS}
    return StoredModel(settings, Vocabulary(words, counts), weights, progress)
