"""What all launchers share: checking a job's arguments, and choosing which failure to report."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hornbeam.comm.group import whole_number
from hornbeam.errors import CommError, ParameterError

MAX_WORKERS = 1024
GRACE_SECONDS = 2.0
"""After a failure, how long the other ranks have to notice it and end by themselves."""


class RankExitError(CommError):
    """A rank called `exit`. Unlike other CommErrors, this is a cause and not an echo of one."""


def arguments_by_rank(
    fn: Callable[..., Any], n_workers: int | None, shards: Iterable[Any] | None
) -> list[tuple[Any, ...]]:
    """What each rank's `fn` gets after its communicator."""
    if not callable(fn):
        raise ParameterError(f"fn must be a function that takes a communicator, not {fn!r}")
    if shards is None:
        return [()] * whole_number("n_workers", n_workers, 1, MAX_WORKERS)
    arguments = [(shard,) for shard in shards]
    count = len(arguments) if n_workers is None else n_workers
    if whole_number("n_workers", count, 1, MAX_WORKERS) != len(arguments):
        raise ParameterError(
            f"{n_workers} ranks need {n_workers} shards, one each, not {len(arguments)}"
        )
    return arguments


def root_cause(errors: Sequence[BaseException]) -> BaseException:
    """One rank's failure gives the others CommErrors, which may well be reported sooner."""
    causes = (e for e in errors if isinstance(e, RankExitError) or not isinstance(e, CommError))
    return next(causes, errors[0])


def as_failure(error: BaseException, rank: int) -> BaseException:
    """A rank's exception as the launcher raises it. A rank's exit must not be the caller's."""
    if isinstance(error, SystemExit):
        failure = RankExitError(f"rank {rank} called exit({error.code!r}) instead of returning")
        return failure.with_traceback(error.__traceback__)
    return error
