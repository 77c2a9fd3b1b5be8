import contextlib
import os
import signal

import numpy as np
import pytest

import hornbeam as hb
from hornbeam import launch
from hornbeam.embedding import Word2VecJob
from hornbeam.errors import CommError, ParameterError
from tests.engines import (
    FEATURES,
    PARAMS,
    WORD2VEC,
    die,
    dying_once,
    first_time,
    reviews,
    shop_table,
    times_started,
)
from tests.tables import trees_text

pytestmark = pytest.mark.engine


def column(name):
    return lambda c, shard: shard.read_all()[name].to_pylist()


def test_shards_in_rank_order_are_the_frame(spark):
    frame = spark.range(0, 3000, numPartitions=5).selectExpr("id * 7919 % 3001 AS n")
    for each in [frame, frame.orderBy("n", ascending=False)]:
        shards = launch.run_spark(column("n"), each)
        assert len(shards) == 3 and min(map(len, shards)) > 500
        assert [n for shard in shards for n in shard] == [row.n for row in each.collect()]


def test_rows_that_belong_together_stay_together(spark):
    frame = spark.range(0, 600, numPartitions=4).selectExpr("id", "(600 - id) % 7 AS team")
    shards = launch.run_spark(column("id"), frame, 2, together="team")
    assert [n for shard in shards for n in shard] == sorted(range(600), key=lambda n: n % 7)
    assert not {n % 7 for n in shards[0]} & {n % 7 for n in shards[1]}


def test_a_shard_may_hold_timestamps(spark):
    frame = spark.range(50).selectExpr("timestamp_seconds(id) AS at")
    shards = launch.run_spark(column("at"), frame, 2)
    assert [at.timestamp() for shard in shards for at in shard] == [*range(50)]


def test_too_few_slots(spark):
    with pytest.raises(
        ParameterError, match="4 workers must all run at once, but Spark has slots for 3"
    ):
        launch.run_spark(column("id"), spark.range(10), 4)


def test_word2vec_gives_the_local_vectors(spark):
    table, job = reviews(), Word2VecJob(servers=1, verbose=False, **WORD2VEC)

    def work(c, shard):
        return job(c, (words for batch in shard for words in batch["words"].to_pylist()))

    frame = spark.createDataFrame(table).selectExpr("split(review, ' ') AS words")
    found = launch.run_spark(work, frame, 2)
    expected = launch.run_threads(job, shards=[[text.split() for text in table["review"]], None])
    np.testing.assert_array_equal(found[0].model.wv.vectors, expected[0].model.wv.vectors)


def test_a_ranks_own_error_is_raised_and_not_retried(spark, tmp_path):
    def work(c, shard):
        if c.rank == 2:
            raise KeyError(f"first time: {first_time(tmp_path / 'ran')}")
        c.barrier()

    with pytest.raises(KeyError, match="first time: True") as caught:
        launch.run_spark(work, spark.range(100), 3)
    assert "on rank 2" in str(caught.value.__cause__)


def test_a_killed_task_resumes_from_the_checkpoint(spark, tmp_path):
    table, params = shop_table(), PARAMS | {"n_estimators": 10}
    saving = {"checkpoint_dir": str(tmp_path / "saved"), "checkpoint_period": 3}

    def work(c, shard):
        rows = shard.read_all()
        data = hb.Dataset(rows.select(FEATURES), rows["amount"])
        return hb.train(params | saving, data, callbacks=[dying_once(tmp_path, 7)], comm=c)

    boosters = launch.run_spark(work, spark.createDataFrame(table), 2)
    expected = hb.train(params, hb.Dataset(table[FEATURES], table["amount"]))
    assert [*map(trees_text, boosters)] == [trees_text(expected)] * 2
    assert [times_started(tmp_path, number) for number in (5, 6, 9)] == [2, 4, 2]


def test_a_frozen_task_is_run_again(spark, tmp_path):
    def work(c, shard):
        c.barrier()
        if c.rank == 1 and first_time(tmp_path / "froze"):
            (tmp_path / "froze").write_text(str(os.getpid()))
            signal.raise_signal(signal.SIGSTOP)
        return int(c.allreduce(np.array(1)))

    try:
        assert launch.run_spark(work, spark.range(100), 2, heartbeat_timeout=2) == [2, 2]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int((tmp_path / "froze").read_text()), signal.SIGKILL)


def test_a_task_that_always_dies_ends_the_job(spark):
    def work(c, shard):
        if c.rank == 1:
            die()
        c.barrier()

    with pytest.raises(CommError, match=r"(?s)every attempt.*(exited unexpectedly|rank 1 died)"):
        launch.run_spark(work, spark.range(100), 2)


def test_dynamic_allocation_is_refused_before_any_job(spark):
    live, tracker = spark.sparkContext._jsc.sc().conf(), spark.sparkContext.statusTracker()
    names = "spark.dynamicAllocation.enabled", "spark.dynamicAllocation.testing"  # in local mode
    jobs = tracker.getJobIdsForGroup()
    try:
        for name in names:
            live.set(name, "true")
        with pytest.raises(ParameterError, match=r"dynamicAllocation\.enabled=false"):
            launch.run_spark(column("id"), spark.range(10), 2)
    finally:
        for name in names:
            live.remove(name)
    assert tracker.getJobIdsForGroup() == jobs


def test_spark_connect_is_refused():
    frame = type("DataFrame", (), {"__module__": "pyspark.sql.connect.dataframe"})()
    with pytest.raises(ParameterError, match="Spark Connect"):
        launch.run_spark(column("id"), frame, 2)
