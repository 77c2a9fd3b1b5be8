"""What communicators within a group and between two groups have in common."""

import dataclasses
from types import TracebackType
from typing import Any, Self

from hornbeam.comm import exchanges
from hornbeam.comm.engine import Engine, Request
from hornbeam.comm.execution import Collective
from hornbeam.comm.group import Group
from hornbeam.comm.router import Traffic
from hornbeam.comm.tasks import CollectiveTask
from hornbeam.errors import ParameterError


class BaseCommunicator:
    rank: int
    size: int

    def __init__(self, engine: Engine, group: Group, owns_job: bool) -> None:
        self._engine = engine
        self._group = group
        self._owns_job = owns_job

    @property
    def local_rank(self) -> int:
        """This rank's number among those of the whole job that are on its host."""
        return self._engine.local_rank

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: rank {self.rank} of {self.size}>"

    def __reduce__(self) -> Any:
        raise ParameterError("a communicator belongs to its rank, and cannot be pickled or copied")

    def _run(self, collective: Collective) -> Any:
        task = CollectiveTask(self._group, collective)
        self._engine.run(task)
        return task.result

    def _submit(self, collective: Collective) -> Request[Any]:
        task = CollectiveTask(self._group, collective)
        self._engine.submit(task)
        return Request(self._engine, task)

    def barrier(self) -> None:
        """Return once every rank has called this."""
        self._run(exchanges.barrier(self._group))

    def ibarrier(self) -> Request[None]:
        return self._submit(exchanges.barrier(self._group))

    @property
    def traffic(self) -> Traffic:
        """Counts of what this rank has sent so far. Subtract two readings to measure a stage."""
        return dataclasses.replace(self._engine.router.traffic)

    def abort(self, cause: BaseException | str) -> None:
        """Fail the whole job: every call on every rank raises a CommError that gives the cause."""
        self._engine.abort(cause)

    def close(self) -> None:
        """Leave the job, once every rank is ready to. On the result of a split it does nothing."""
        if self._owns_job:
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None and self._owns_job:
            self.abort(error)
        self.close()
