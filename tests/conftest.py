import os
import shutil
import sys

import psutil
import pytest

# LightGBM's threads otherwise spin for minutes when tests share the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

DASK_WORKERS = 3


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips forbids.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def threads_on_small_tables(monkeypatch):
    """The tables of most tests are so small that one thread would grow their trees."""
    monkeypatch.setattr("hornbeam.runtime.team.GRAIN_FACTOR", 2**-16)


@pytest.fixture
def new_children():
    """Lists the processes that this test has left. Earlier tests leave joblib's pool, or Spark."""
    me = psutil.Process()
    before = set(me.children())
    return lambda: set(me.children()) - before


@pytest.fixture(scope="session")
def spark(tmp_path_factory, pytestconfig):
    """One Spark for all tests, on loopback, with three slots."""
    sql = pytest.importorskip("pyspark.sql", reason="pyspark is not installed")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java, and there is none on PATH")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # short jobs
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.executorEnv.PYTHONPATH": str(pytestconfig.rootpath),
        "spark.stage.maxConsecutiveAttempts": "2",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = sql.SparkSession.builder.master("local[3]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="dask[distributed] is not installed")
    import dask

    with (
        # Or the cluster gives up on a killed worker that a busy machine is slow to restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        distributed.LocalCluster(
            n_workers=DASK_WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            memory_limit=None, local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def client(cluster):
    """At full strength: a worker that an earlier test killed has been restarted."""
    cluster.wait_for_workers(DASK_WORKERS, timeout=120)
    return cluster
