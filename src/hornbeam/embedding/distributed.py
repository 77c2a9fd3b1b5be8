"""Word2vec as a function of `(comm, shard)`, for any launcher to run on servers and workers."""

import dataclasses
import hashlib
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.embedding.corpus import Source, TokenStore
from hornbeam.embedding.model_file import StoredModel
from hornbeam.embedding.progress import Progress
from hornbeam.embedding.schedule import Schedule
from hornbeam.embedding.settings import Settings, whole_number
from hornbeam.embedding.shared_corpus import SharedCorpus, read_together
from hornbeam.embedding.trainer import Tally, Trainer, initial_rows, require_finite
from hornbeam.embedding.word2vec import Word2Vec
from hornbeam.errors import CommError, ParameterError
from hornbeam.paramserver import Checkpoints, Layout, LocalTable, Table, connect, serve
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array


@dataclass(frozen=True)
class DistributedResult:
    """`words`, `seconds` and `bytes_moved` are those of training, since any resumed checkpoint."""

    model: Word2Vec
    words: int
    seconds: float
    bytes_moved: int


class DistributedWord2Vec:
    """Word2vec's training on many ranks, as a function for a launcher to call on each.

    Ranks below `servers` hold the table and the rest train. Rank 0 returns a `DistributedResult`.
    The corpus is `corpus_file`, which rank 0 reads, or else the ranks' shards in rank order, each
    a path, an iterable of sentences or None. `parameters` are `Word2Vec`'s.
    """

    def __init__(
        self,
        /,
        corpus_file: str | os.PathLike[str] | None = None,
        *,
        servers: int = 1,
        mode: str | None = None,
        staleness: int = Layout.staleness,
        geo_steps: int = Layout.geo_steps,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoints_per_epoch: int = 1,
        verbose: bool = True,
        **parameters: Any,
    ) -> None:
        self.settings = Settings.from_mapping(parameters)
        self.corpus_file, self.checkpoint_dir = corpus_file, checkpoint_dir
        self.verbose = bool(whole_number("verbose", verbose, 0, 1))
        self.servers = whole_number("servers", servers, 0, 1 << 16)
        self.per_epoch = whole_number("checkpoints_per_epoch", checkpoints_per_epoch, 1, 1 << 16)
        mode = mode or ("sync" if self.settings.deterministic else "geo")
        precision = "float32" if self.settings.deterministic else "bfloat16"
        width = self.settings.row_width
        self.layout = Layout(1, width, servers or 1, mode, staleness, geo_steps, precision)
        if self.settings.deterministic and mode != "sync":
            raise ParameterError(f"deterministic=True needs mode='sync'; got {mode!r}.")

    def __call__(self, comm: Communicator, shard: Source | None = None) -> DistributedResult | None:
        self.check_ranks(comm.size)
        if self.corpus_file is not None:
            if shard is not None:
                raise ParameterError("Give the job either corpus_file or shards, and not both.")
            shard = self.corpus_file if comm.rank == 0 else None
        if self.checkpoint_dir is not None and comm.rank == 0:
            Path(self.checkpoint_dir).mkdir(parents=True, exist_ok=True)  # fail before the work
        shared = {**dataclasses.asdict(self.settings), "workers": 0}
        for rank, theirs in enumerate(comm.allgather_json(shared)):
            if differing := {name: theirs[name] for name in shared if theirs[name] != shared[name]}:
                raise CommError(f"Rank {rank} differs from rank {comm.rank} in {differing}.")
        corpus = read_together(comm, () if shard is None else shard, self.settings)
        return _Rank(self, comm, corpus).run()

    def check_ranks(self, ranks: int) -> None:
        if ranks <= self.servers:
            raise ParameterError(
                f"{self.servers} servers among {ranks} ranks leave no worker. "
                "Start more ranks, or use fewer servers."
            )
        if not self.servers and ranks > 1:
            raise ParameterError(f"{ranks} workers need at least one server to share the vectors.")


class _Rank:
    """One rank's part in a run: a server's, a worker's, or both where there is no server."""

    def __init__(self, job: DistributedWord2Vec, comm: Communicator, corpus: SharedCorpus) -> None:
        self.job, self.comm, self.corpus, self.settings = job, comm, corpus, job.settings
        self.worker, self.workers = comm.rank - job.servers, comm.size - job.servers
        self.threads = sum(comm.allgather_json(self.settings.workers)[job.servers :])
        synchronous = job.servers > 0 and job.layout.mode == "sync"
        self.schedule = Schedule.plan(corpus.bounds[-1], self.settings, self.threads, synchronous)
        num_rows = len(corpus.vocabulary) * self.settings.rows_per_word
        self.layout = dataclasses.replace(job.layout, num_rows=num_rows)
        self.checkpoints = None
        self.resumed = 0
        if job.checkpoint_dir is not None:
            self.checkpoints = Checkpoints(job.checkpoint_dir, self._fingerprint())
            self.resumed = self._agree_on_checkpoint(self.checkpoints)

    def run(self) -> DistributedResult | None:
        wanted = [self.schedule.tokens_of(worker, self.workers) for worker in range(self.workers)]
        tokens = self.corpus.redistribute(self.comm, [(0, 0)] * self.job.servers + wanted)
        rows = self._starting_rows() if self.worker < 0 or not self.job.servers else None
        self.comm.barrier()
        started, epochs, moved = time.perf_counter(), [Tally()] * self.settings.epochs, 0
        if rows is None:
            epochs, moved = self._work_on_servers(tokens)
        elif self.job.servers:
            serve(self.comm, self.layout, rows, self.checkpoints)
        else:
            table = LocalTable(rows, threads=self.settings.workers, checkpoints=self.checkpoints)
            epochs = self._work(self._trainer(tokens, None), table)
        reports = self.comm.allgather_json([[dataclasses.astuple(e) for e in epochs], moved])
        seconds = time.perf_counter() - started
        if (weights := self._collect(rows)) is None:
            return None
        epochs = [
            sum((Tally(*tallies[epoch]) for tallies, _ in reports), Tally())
            for epoch in range(len(epochs))
        ]
        model = self._model(weights)
        model.losses = [epoch.mean_loss for epoch in epochs if epoch.words]
        words = sum(epoch.words for epoch in epochs)
        return DistributedResult(model, words, seconds, sum(moved for _, moved in reports))

    def _fingerprint(self) -> str:
        """All that the vectors depend on, bar the numbers of threads, workers and servers."""
        settings = dataclasses.asdict(dataclasses.replace(self.settings, workers=1))
        corpus = [self.corpus.vocabulary.words, self.corpus.checksum(self.comm)]
        described = json.dumps([settings, self.job.per_epoch, corpus])
        return hashlib.sha256(described.encode()).hexdigest()

    def _agree_on_checkpoint(self, checkpoints: Checkpoints) -> int:
        step = int(self.comm.allgather_json(checkpoints.latest() or 0)[0])
        if step and self.comm.rank == 0 and self.job.verbose:
            log.notice(f"Resuming after {step / self.job.per_epoch:g} epochs.")
        return step

    def _starting_rows(self) -> Array:
        ids = self.layout.ids_of(self.comm.rank)
        rows = initial_rows(ids, len(self.corpus.vocabulary), self.settings)
        if self.checkpoints and self.resumed:
            self.checkpoints.restore(rows, self.comm.rank, self.layout.servers)
        return rows

    def _trainer(self, tokens: TokenStore, copies: int | None) -> Trainer:
        shards = self.schedule.shards_of(self.worker, self.workers)
        counts = self.corpus.vocabulary.counts
        return Trainer(self.settings, counts, tokens, self.schedule, shards=shards, copies=copies)

    def _work_on_servers(self, tokens: TokenStore) -> tuple[list[Tally], int]:
        shards = self.schedule.shards
        # In async mode each thread has one block in training and has already pulled the next.
        copies = {"sync": shards, "async": 2 * self.threads, "geo": self.settings.workers}
        trainer = self._trainer(tokens, min(shards, copies[self.layout.mode]))
        workers = min(self.workers, shards)

        def weigh(changed: Array, pulled: Array, ids: Array, rounds: int) -> None:
            trainer.to_deltas(changed, pulled, ids, rounds * shards / workers, workers)

        with connect(self.comm, self.layout, weigh) as table:
            epochs = self._work(trainer, table)
        return epochs, table.traffic.sent + table.traffic.received

    def _work(self, trainer: Trainer, table: Table) -> list[Tally]:
        share = len(self.schedule.shards_of(self.worker, self.workers)) / self.schedule.shards
        # The last worker has shards even when there are more workers than shards.
        progress = Progress(
            trainer, self.job.verbose and self.worker + 1 == self.workers, share=share
        )
        rounds, per_epoch = self.schedule.rounds, self.job.per_epoch
        for step in range(self.resumed, self.settings.epochs * per_epoch):
            for number in range(step * rounds // per_epoch, (step + 1) * rounds // per_epoch):
                progress.add(number, trainer.train_round(table, number))
            if self.checkpoints:
                table.checkpoint(step + 1)
        return progress.epochs

    def _collect(self, rows: Array | None) -> Array | None:
        """The whole table, on rank 0."""
        if self.layout.servers == 1:
            return rows
        parts = self.comm.gather(np.zeros((0, self.layout.width), "f4") if rows is None else rows)
        if parts is None:
            return None
        whole = np.empty((self.layout.num_rows, self.layout.width), np.float32)
        for server in range(self.layout.servers):
            whole[server :: self.layout.servers] = parts[server]
        return whole

    def _model(self, weights: Array) -> Word2Vec:
        require_finite(weights, self.settings)
        progress = {
            "epochs_trained": self.settings.epochs,
            "corpus_count": self.corpus.sentences,
            "corpus_total_words": self.corpus.words,
        }
        stored = StoredModel(self.settings, self.corpus.vocabulary, weights, progress)
        return Word2Vec.from_stored(stored)
