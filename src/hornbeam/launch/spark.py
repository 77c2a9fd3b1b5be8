"""Ranks as the tasks of a Spark barrier stage, each fed its share of a frame as Arrow batches."""

import functools
import itertools
import json
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from hornbeam.comm import Communicator, new_secret
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.group import whole_number
from hornbeam.comm.heartbeat import HEARTBEAT_TIMEOUT
from hornbeam.comm.rendezvous import check_limits, listen
from hornbeam.errors import CommError, ParameterError
from hornbeam.launch.job import MAX_WORKERS, arguments_by_rank
from hornbeam.launch.pickling import pickle_job
from hornbeam.launch.reports import error_of, report_of, results_of, run_rank

T = TypeVar("T")

_POSITION, _FIRST = "__hornbeam_position", "__hornbeam_first"
_GAVE_UP = "has failed the maximum allowable number of times"


def run_spark(
    fn: Callable[..., T],
    frame: Any,
    n_workers: int | None = None,
    *,
    together: str | None = None,
    host: str | None = None,
    advertise: str | None = None,
    heartbeat_timeout: float | None = HEARTBEAT_TIMEOUT,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
) -> list[T]:
    """Run `fn(comm, shard)` in `n_workers` tasks, by default one a slot. Returns results by rank.

    A shard is a `pyarrow.RecordBatchReader`, and the shards in rank order are the frame's rows in
    the frame's order. Rows with one value in the column `together` go to one rank, side by side,
    at the place of the first. Too few rows to go round give fewer ranks. A task listens on
    its executor's address, unless `host` or `advertise` say otherwise, as for `comm.Listener`.

    A rank's exception is raised here. If a rank is lost, Spark runs all of them again.
    """
    from py4j.protocol import Py4JJavaError

    refuse_connect(frame)
    _refuse_dynamic_allocation(frame.sparkSession.sparkContext)
    check_limits(heartbeat_timeout, max_message_bytes)
    [[function, _]] = pickle_job(fn, arguments_by_rank(fn, 1, None))
    options = {"heartbeat_timeout": heartbeat_timeout, "max_message_bytes": max_message_bytes}
    schema = _arrow_schema(frame)  # for a rank that gets no rows
    task = functools.partial(_task, function, schema, new_secret(), host, advertise, options)
    shards = _partition_in_order(frame, _checked_size(frame.sparkSession, n_workers), together)
    reports = shards.mapInArrow(task, "rank int, report binary", barrier=True)
    try:
        # Spark retries a barrier stage only if it is not the last, hence one more shuffle.
        rows = reports.repartition(1).collect()
    except Py4JJavaError as error:
        message = error.java_exception.getMessage() or ""
        if _GAVE_UP not in message:
            raise
        cause = message.partition("\tat ")[0].strip()
        raise CommError(f"Spark lost a rank on every attempt: {cause}") from error
    return results_of([pickle.loads(row.report) for row in sorted(rows)])


def is_connect_frame(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql.connect")


def refuse_connect(frame: Any) -> None:
    if is_connect_frame(frame):
        raise ParameterError(
            "Training does not run over Spark Connect, which hides the cluster's task slots. Use a "
            "classic session (spark-submit, or a builder with master() in place of remote())."
        )


def _refuse_dynamic_allocation(context: Any) -> None:
    """Spark itself would say so only after the shuffle, in a Java trace."""
    if context._jvm.org.apache.spark.util.Utils.isDynamicAllocationEnabled(
        context._jsc.sc().conf()
    ):
        raise ParameterError(
            "All workers must run at once, which Spark refuses under dynamic allocation. Start the "
            "session with spark.dynamicAllocation.enabled=false and set spark.executor.instances."
        )


def _arrow_schema(frame: Any) -> Any:
    if hasattr(type(frame), "toArrow"):
        return frame.limit(0).toArrow().schema
    from pyspark.sql.pandas.types import to_arrow_schema  # Spark 3.5

    return to_arrow_schema(frame.schema)


def _checked_size(session: Any, n_workers: int | None) -> int:
    """Spark itself would wait ten minutes for the missing slots before it said so."""
    context = session.sparkContext._jsc.sc()
    slots = context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())
    size = min(slots, MAX_WORKERS) or 1 if n_workers is None else n_workers
    if whole_number("the number of workers", size, 1, MAX_WORKERS) > slots:
        raise ParameterError(
            f"{size} workers must all run at once, but Spark has slots for {slots}. Ask for fewer "
            "workers, add executors (or wait for them to start), or lower spark.task.cpus."
        )
    return int(size)


def _partition_in_order(frame: Any, size: int, together: str | None) -> Any:
    """Consecutive runs of rows, by a position that is fixed before anything is shuffled."""
    from pyspark.sql import Window, functions

    frame, keys = frame.withColumn(_POSITION, functions.monotonically_increasing_id()), [_POSITION]
    if together is not None:
        first = functions.min(_POSITION).over(Window.partitionBy(together))
        frame, keys = frame.withColumn(_FIRST, first), [_FIRST, _POSITION]
    return frame.repartitionByRange(size, keys[0]).sortWithinPartitions(*keys).drop(*keys)


def _task(
    function: bytes,
    schema: Any,
    secret: bytes,
    host: str | None,
    advertise: str | None,
    options: dict[str, Any],
    batches: Iterator[Any],
) -> Iterator[Any]:
    """An exception from here makes Spark retry the stage, so `fn`'s own go back as reports."""
    import pyarrow as pa
    from pyspark import BarrierTaskContext

    context = BarrierTaskContext.get()
    rank = context.partitionId()
    head = list(itertools.islice(batches, 1))
    shard = pa.RecordBatchReader.from_batches(
        head[0].schema if head else schema, itertools.chain(head, batches)
    )
    try:
        communicator = _meet(context, secret, host, advertise, options)
    except _AddressError as error:
        report = report_of(CommError(*error.args), rank)
    else:
        report = run_rank(communicator, lambda: pickle.loads(function)(communicator, shard))
    if report.lost_a_peer:  # Spark does not notice a frozen task, and would wait for it
        raise error_of(report, rank)
    yield pa.record_batch(
        {"rank": pa.array([rank], pa.int32()), "report": pa.array([pickle.dumps(report)])}
    )


class _AddressError(Exception):
    """A rank cannot use the address that it was given, which no further attempt would mend."""


def _meet(
    context: Any, secret: bytes, host: str | None, advertise: str | None, options: dict[str, Any]
) -> Communicator:
    """The tasks swap their addresses, or the reasons why they have none."""
    rank = context.partitionId()
    executor = context.getTaskInfos()[rank].address.rpartition(":")[0].strip("[]")
    try:
        listener = listen(executor, host, advertise)
    except CommError as error:
        problem = f"rank {rank}: {error}"
        context.allGather(json.dumps(problem))
        raise _AddressError(problem) from error
    with listener:
        offers = list(map(json.loads, context.allGather(json.dumps(listener.address))))
        if problems := [offer for offer in offers if isinstance(offer, str)]:
            raise _AddressError(problems[0])
        return listener.connect(rank, offers, secret, **options)
