import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import psutil
import pytest

from hornbeam import comm, launch
from hornbeam.errors import CommError, HornbeamError, ParameterError


@pytest.fixture(autouse=True)
def nothing_is_left_behind(new_children):
    descriptors = psutil.Process().num_fds()
    yield
    assert not new_children()
    assert psutil.Process().num_fds() <= descriptors


def test_closures_shards_and_results():
    scale = 10
    shards = [np.arange(n) for n in (200_000, 0, 3)]
    results = launch.run(lambda c, shard: (shard * scale, c.allreduce(len(shard))), shards=shards)
    assert [total for _, total in results] == [200_003] * 3
    assert results[2][0].tolist() == [0, 10, 20]


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "neighbour.py").write_text("FACTOR = 3")
    script = tmp_path / "script.py"
    script.write_text(
        "import dataclasses, neighbour\n"
        "from hornbeam import launch\n"
        "print('top', flush=True)\n"
        "@dataclasses.dataclass\n"
        "class Result: value: int\n"
        "def work(c):\n"
        "    if c.rank: print('from a rank')\n"
        "    return Result(c.rank * neighbour.FACTOR)\n"
        "print(launch.run(work, n_workers=2) == [Result(0), Result(3)])\n"
    )
    assert (
        subprocess.check_output([sys.executable, script], text=True) == "top\nfrom a rank\nTrue\n"
    )


def test_a_function_from_a_module_off_the_path(tmp_path, monkeypatch):
    (tmp_path / "loose.py").write_text("def work(c): return helper()\ndef helper(): return 5")
    spec = importlib.util.spec_from_file_location("loose", tmp_path / "loose.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "loose", module)
    spec.loader.exec_module(module)
    assert launch.run(module.work, 1) == [5]


def test_ranks_use_loopback_only_and_the_secret_is_on_no_command_line(monkeypatch):
    secret = b"0123456789abcdef-the-job-secret"
    monkeypatch.setattr(launch.processes, "new_secret", lambda: secret)

    def work(c):
        me = psutil.Process()
        hosts = {connection.laddr.ip for connection in me.net_connections()}
        return hosts, repr((me.cmdline(), me.environ()))

    for hosts, visible in launch.run(work, 2):
        assert hosts == {"127.0.0.1"}
        assert secret.decode() not in visible and secret.hex() not in visible


def test_an_exception_reaches_the_caller_with_its_traceback():
    def doomed(c):
        if c.rank == 1:
            raise KeyError("missing thing")
        c.barrier()

    with pytest.raises(KeyError, match="missing thing") as caught:
        launch.run(doomed, 3)
    shown = "".join(traceback.format_exception(caught.value))
    assert "on rank 1" in shown and "in doomed" in shown


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_awkward(c):
    raise Awkward("this", "that")


@pytest.mark.parametrize(
    ("fn", "kind", "text"),
    [
        (raise_awkward, HornbeamError, r"(?s)rank 0.*Awkward: this and that"),
        (lambda c: sys.exit(0), CommError, r"rank 0 called exit\(0\)"),
        (lambda c: os._exit(3), CommError, "rank 0 exited with status 3"),
        (lambda c: threading.Lock(), TypeError, "cannot pickle"),
        (lambda c: os.kill(os.getpid(), signal.SIGSTOP), CommError, "rank 0 is frozen"),
    ],
)
def test_other_ways_to_fail(fn, kind, text):
    with pytest.raises(kind, match=text):
        launch.run(fn, 1, heartbeat_timeout=0.5)


@pytest.mark.parametrize(
    ("fn", "options", "text"),
    [
        (print, {"n_workers": 0}, "n_workers must be"),
        (print, {}, "n_workers must be"),
        (3, {"n_workers": 1}, "fn must be"),
        (print, {"n_workers": 2, "shards": [1]}, "2 shards"),
        (print, {"shards": [1, threading.Lock()]}, "shard 1 cannot be sent"),
        (print, {"n_workers": 1, "heartbeat_timeout": 0}, "heartbeat_timeout"),
    ],
)
def test_bad_arguments(fn, options, text):
    with pytest.raises(ParameterError, match=text):
        launch.run(fn, **options)


@pytest.mark.parametrize(
    ("sent", "text"),
    [(signal.SIGKILL, "rank 1 (died|was killed)"), (signal.SIGSTOP, "rank 1 is frozen")],
)
def test_a_killed_or_frozen_rank_fails_all_the_others(tmp_path, sent, text):
    def work(c):
        try:
            c.barrier()
            if c.rank == 1:
                os.kill(os.getpid(), sent)
            c.allreduce(np.ones(1_000_000))
        except CommError as error:
            (tmp_path / str(c.rank)).write_text(str(error))
            raise

    # With no heartbeat to wait for, a kill can only be noticed at once.
    with pytest.raises(CommError, match=text):
        launch.run(work, 3, heartbeat_timeout=1 if sent == signal.SIGSTOP else None)
    for rank in (0, 2):
        assert (tmp_path / str(rank)).read_text().startswith("rank 1 ")


def test_a_busy_rank_is_not_taken_for_dead():
    def work(c):
        c.barrier()
        if c.rank == 1:
            ctypes.PyDLL(None).sleep(3)  # holds the interpreter's lock, so no Python runs here
        return c.allreduce(1, comm.SUM)

    assert launch.run(work, 2, heartbeat_timeout=1) == [2, 2]


BUSY_JOB = """
import ctypes, os, subprocess
from hornbeam import launch
def work(c):
    helper = subprocess.Popen(["sleep", "1000"])
    os.write(1, b"%d %d\\n" % (os.getpid(), helper.pid))
    ctypes.PyDLL(None).sleep(1000)
launch.run(work, 2)
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_launcher(sent):
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", prelude + BUSY_JOB],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as launcher:
        pids = [int(pid) for _ in range(2) for pid in launcher.stdout.readline().split()]
        os.killpg(launcher.pid, sent)
        _, errors = launcher.communicate(timeout=60)
    assert len(pids) == 4
    assert errors.count("KeyboardInterrupt") == (sent == signal.SIGINT)
    deadline = time.monotonic() + 30
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(is_running, pids))
