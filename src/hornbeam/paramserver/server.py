"""A server: one rank's share of a table, answering the workers until all have closed.

Each worker has a clock, the number of its flushes, and a queue. A worker that is too far ahead of
the slowest is not served until that one catches up.
"""

import collections
from dataclasses import dataclass, field

import numpy as np

from hornbeam.comm import Communicator, Request
from hornbeam.errors import CommError, DataError, ParameterError
from hornbeam.paramserver.checkpoint import Checkpoints
from hornbeam.paramserver.layout import Layout, Tag
from hornbeam.paramserver.precision import decode, encode
from hornbeam.paramserver.table import LocalTable, checked_deltas, checked_ids
from hornbeam.runtime.kernel import Array

_NO_ROWS = np.zeros(0, np.float32)


def serve(
    comm: Communicator,
    layout: Layout,
    rows: Array | None = None,
    checkpoints: Checkpoints | None = None,
) -> Array:
    """Serve `rows` (those of `layout.ids_of(comm.rank)`; zeros by default), and return them."""
    private = layout.join(comm, as_server=True)
    shape = (len(layout.ids_of(comm.rank)), layout.width)
    if rows is None:
        rows = np.zeros(shape, np.float32)
    if rows.shape != shape:
        raise DataError(
            f"Server {comm.rank} holds rows of shape {shape}; it was given {rows.shape}."
        )
    _Server(private, layout, rows, checkpoints).run()
    return rows


@dataclass
class _Worker:
    rank: int
    clock: int = 0
    queue: collections.deque[tuple[int, Array, Array]] = field(default_factory=collections.deque)

    def waits_for_checkpoint(self) -> bool:
        return bool(self.queue) and self.queue[0][0] == Tag.CHECKPOINT


class _Server:
    def __init__(
        self, comm: Communicator, layout: Layout, rows: Array, checkpoints: Checkpoints | None
    ) -> None:
        self._comm, self._layout, self._checkpoints = comm, layout, checkpoints
        self._table = LocalTable(rows)
        self._staleness = 0 if layout.mode == "sync" else layout.staleness
        self._workers = {rank: _Worker(rank) for rank in range(layout.servers, comm.size)}
        self._slowest = 0
        self._answers: collections.deque[Request[None]] = collections.deque()

    def run(self) -> None:
        while self._workers:
            message = self._comm.recv()
            is_push = message.tag == Tag.PUSH
            deltas = self._comm.recv(message.source, Tag.DELTAS).array if is_push else _NO_ROWS
            self._workers[message.source].queue.append((message.tag, message.array, deltas))
            while sum(map(self._serve_next, list(self._workers.values()))):
                pass
            while self._answers and self._answers[0].test():
                self._answers.popleft().wait()
        for answer in self._answers:
            answer.wait()

    def _serve_next(self, worker: _Worker) -> bool:
        if not worker.queue or worker.clock > self._slowest + self._staleness:
            return False
        if worker.waits_for_checkpoint():
            return self._checkpoint()
        tag, numbers, deltas = worker.queue.popleft()
        if tag == Tag.FLUSH:
            worker.clock += 1
            self._advance()
        elif tag == Tag.CLOSE:
            del self._workers[worker.rank]
            self._advance()
            self._answer(worker, _NO_ROWS)
        else:
            try:
                self._answer(worker, self._access(worker, tag, numbers, deltas))
            except DataError as refusal:
                self._answer(worker, np.frombuffer(str(refusal).encode(), np.uint8))
        return True

    def _access(self, worker: _Worker, tag: int, numbers: Array, deltas: Array) -> Array:
        if tag == Tag.PULL:
            return encode(self._table.pull(numbers), self._layout.precision)
        if tag != Tag.PUSH or numbers.ndim != 1 or not len(numbers):
            raise DataError("The message is neither a pull nor a push.")
        ids = checked_ids(numbers[1:], self._table.shape[0])
        order = int(numbers[0]) * self._comm.size + worker.rank
        self._table.push(ids, checked_deltas(decode(deltas), len(ids), self._layout.width), order)
        if self._layout.mode != "sync":
            self._table.flush()
        return _NO_ROWS

    def _advance(self) -> None:
        slowest = min((w.clock for w in self._workers.values()), default=self._slowest + 1)
        if slowest > self._slowest:
            self._slowest = slowest
            self._table.flush()

    def _checkpoint(self) -> bool:
        workers = self._workers.values()
        blocked = [
            w.waits_for_checkpoint() or w.clock > self._slowest + self._staleness for w in workers
        ]
        if not all(blocked):
            return False
        steps = {
            w.rank: int(w.queue[0][1][0]) if w.waits_for_checkpoint() else None for w in workers
        }
        step = next(iter(steps.values()))
        if step is None or len({*steps.values()}) > 1 or len({w.clock for w in workers}) > 1:
            raise CommError(
                "Workers must checkpoint the same step after the same number of flushes; "
                f"by rank they ask for {steps}."
            )
        if self._checkpoints is None:
            raise ParameterError("A worker asked for a checkpoint: give serve() checkpoints=.")
        self._checkpoints.save(step, self._comm.rank, self._layout.servers, self._table.rows)
        for worker in workers:
            worker.queue.popleft()
            self._answer(worker, _NO_ROWS)
        return True

    def _answer(self, worker: _Worker, array: Array) -> None:
        self._answers.append(self._comm.isend(array, worker.rank, Tag.ANSWER))
