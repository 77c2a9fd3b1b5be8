"""`Word2Vec`: gensim's interface to the trainer, in one process."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.embedding import model_file
from hornbeam.embedding.corpus import RawCorpus, TokenStore, choose_source, read_corpus
from hornbeam.embedding.progress import Progress
from hornbeam.embedding.schedule import Schedule
from hornbeam.embedding.settings import Settings
from hornbeam.embedding.trainer import Tally, Trainer, initial_rows, require_finite
from hornbeam.embedding.vectors import KeyedVectors
from hornbeam.embedding.vocabulary import TrimRule, Vocabulary, choose_words
from hornbeam.errors import DataError, ParameterError
from hornbeam.paramserver.table import LocalTable, empty_rows
from hornbeam.runtime.kernel import Array

_Path = str | os.PathLike[str]
_Sentences = Iterable[Any]

_SETTINGS = frozenset(field.name for field in dataclasses.fields(Settings))
_SHAPE_SETTINGS = ("vector_size", "hs", "negative")
_EVENTS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")


class Word2Vec:
    """Word vectors, trained at once if there is a corpus. See docs/word2vec.md for the arguments.

    The parameters are attributes too, so `model.epochs = 10` applies to the next `train`.
    """

    def __init__(
        self,
        sentences: _Sentences | None = None,
        corpus_file: _Path | None = None,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        sample: float = 1e-3,
        seed: int = 1,
        workers: int = 3,
        min_alpha: float = 1e-4,
        sg: int = 0,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Any = hash,
        epochs: int = 5,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = 10_000,
        compute_loss: bool = False,
        callbacks: Sequence[Any] = (),
        comment: str | None = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
        *,
        deterministic: bool = False,
        logical_shards: int = 8,
        verbose: bool = True,
    ) -> None:
        self.settings = Settings(**{k: v for k, v in locals().items() if k in _SETTINGS})
        if null_word or not sorted_vocab:
            raise ParameterError("Only null_word=0 and sorted_vocab=1 are supported.")
        self.verbose, self.comment = verbose, comment
        self.wv = KeyedVectors([], np.zeros((0, vector_size)), np.zeros(0, np.int64))
        self.epochs_trained = self.corpus_count = self.corpus_total_words = 0
        self.losses: list[float] = []
        self._latest = Tally()
        self._outputs = np.zeros((0, vector_size), np.float32)
        if sentences is not None or corpus_file is not None:
            corpus = read_corpus(choose_source(sentences, corpus_file))
            self._learn_words(corpus, trim_rule, update=False)
            tokens = corpus.renumbered(self.wv.key_to_index)
            del corpus
            self._train(tokens, self.settings, callbacks)

    def __getattr__(self, name: str) -> Any:
        if name not in _SETTINGS:
            raise AttributeError(f"'Word2Vec' object has no attribute {name!r}")
        return getattr(self.settings, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SHAPE_SETTINGS:
            raise ParameterError(f"{name} cannot be changed: make a new Word2Vec.")
        if name in _SETTINGS:
            name, value = "settings", dataclasses.replace(self.settings, **{name: value})
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Word2Vec<vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}>"

    def build_vocab(
        self,
        corpus_iterable: _Sentences | None = None,
        corpus_file: _Path | None = None,
        update: bool = False,
        *,
        progress_per: int = 10_000,
        trim_rule: TrimRule | None = None,
    ) -> None:
        """Choose the words and give them untrained vectors. `update` adds to those there are."""
        self._learn_words(
            read_corpus(choose_source(corpus_iterable, corpus_file)), trim_rule, update
        )

    def train(
        self,
        corpus_iterable: _Sentences | None = None,
        corpus_file: _Path | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        *,
        report_delay: float = 5.0,
        compute_loss: bool = False,
        callbacks: Sequence[Any] = (),
    ) -> tuple[int, int]:
        """Train further; return the numbers of words trained on and read.

        The totals that gensim needs are not needed here, and the loss is always computed.
        """
        if not len(self.wv):
            raise ParameterError("The model has no vocabulary yet: call build_vocab first.")
        changes: dict[str, Any] = {"epochs": epochs, "alpha": start_alpha, "min_alpha": end_alpha}
        given = {name: value for name, value in changes.items() if value is not None}
        settings = dataclasses.replace(self.settings, **given)
        corpus = read_corpus(choose_source(corpus_iterable, corpus_file))
        tokens = corpus.renumbered(self.wv.key_to_index)
        if not len(tokens):
            raise DataError(
                "The corpus has no word of the vocabulary. If it is a generator, build_vocab has "
                "used it up: pass a list, or give the generator to Word2Vec(), which reads it once."
            )
        self._train(tokens, settings, callbacks, report_delay)
        return self._latest.trained_words, int(corpus.counts.sum()) * settings.epochs

    def get_latest_training_loss(self) -> float:
        """The summed loss of the current or last `train`. `losses` has each epoch's mean."""
        return self._latest.loss

    def save(self, fname: _Path) -> None:
        weights = np.concatenate([self.wv.vectors, self._outputs])
        progress = {name: getattr(self, name) for name in model_file.PROGRESS}
        stored = model_file.StoredModel(self.settings, self._vocabulary(), weights, progress)
        model_file.save(fname, stored)

    @classmethod
    def load(cls, fname: _Path) -> "Word2Vec":
        return cls.from_stored(model_file.load(fname))

    @classmethod
    def from_stored(cls, stored: model_file.StoredModel) -> "Word2Vec":
        model = cls(**dataclasses.asdict(stored.settings))
        model._adopt(stored.vocabulary, stored.weights)
        vars(model).update(stored.progress)
        return model

    def _vocabulary(self) -> Vocabulary:
        counts = self.wv.counts
        if counts is None or not len(counts):
            raise ParameterError("The model has no vocabulary yet: call build_vocab first.")
        return Vocabulary(self.wv.index_to_key, counts)

    def _adopt(self, vocabulary: Vocabulary, rows: Array) -> None:
        weights, size = np.ascontiguousarray(rows[:, : self.vector_size]), len(vocabulary)
        self.wv = KeyedVectors(vocabulary.words, weights[:size], vocabulary.counts)
        self._outputs = weights[size:]

    def _learn_words(self, corpus: RawCorpus, trim_rule: TrimRule | None, update: bool) -> None:
        known = self._vocabulary() if update else None
        counted = zip(corpus.words, corpus.counts.tolist(), strict=True)
        vocabulary = choose_words(counted, self.settings, trim_rule, known)
        size = len(vocabulary)
        ids = np.arange(size * self.settings.rows_per_word)
        rows = initial_rows(ids, size, self.settings)[:, : self.vector_size]
        if known:
            # The Huffman tree changes with the counts, so its nodes start again from zero.
            rows[: len(known)] = self.wv.vectors
            if self.negative:
                rows[size : size + len(known)] = self._outputs[: len(known)]
        else:
            self.epochs_trained, self.losses = 0, []
        self._adopt(vocabulary, rows)
        self.corpus_count, self.corpus_total_words = corpus.sentences, int(corpus.counts.sum())

    def _train(
        self, tokens: TokenStore, settings: Settings, callbacks: Sequence[Any], delay: float = 5.0
    ) -> None:
        for callback in callbacks:
            if not any(hasattr(callback, event) for event in _EVENTS):
                raise ParameterError(
                    f"A callback needs one of the methods {', '.join(_EVENTS)}; got {callback!r}."
                )

        def notify(event: str) -> None:
            for callback in callbacks:
                getattr(callback, event, lambda model: None)(self)

        schedule = Schedule.plan(len(tokens), settings, settings.workers)
        counts = self._vocabulary().counts
        trainer = Trainer(settings, counts, tokens, schedule, epochs_before=self.epochs_trained)
        table = LocalTable(self._move_weights_to_table(), threads=settings.workers)
        progress = Progress(trainer, self.verbose, delay)
        self._latest = Tally()
        notify("on_train_begin")
        for epoch in range(settings.epochs):
            notify("on_epoch_begin")
            for number in range(epoch * schedule.rounds, (epoch + 1) * schedule.rounds):
                progress.add(number, trainer.train_round(table, number))
            require_finite(table.rows, settings)
            self._latest += progress.epochs[epoch]
            self.losses.append(progress.epochs[epoch].mean_loss)
            self.epochs_trained += 1
            notify("on_epoch_end")
        self.wv.vectors = np.ascontiguousarray(self.wv.vectors)
        notify("on_train_end")

    def _move_weights_to_table(self) -> Array:
        """Lay the weights out as padded rows, of which the model keeps views for callbacks."""
        size, width = len(self.wv), self.vector_size
        rows = empty_rows(size * self.settings.rows_per_word, self.settings.row_width)
        rows[:size, :width], rows[size:, :width] = self.wv.vectors, self._outputs
        rows[:, width:] = 0
        self.wv.vectors, self._outputs = rows[:size, :width], rows[size:, :width]
        return rows
