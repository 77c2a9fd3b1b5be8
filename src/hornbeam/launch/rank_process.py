"""The launcher's handle on one rank's process."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

# A fresh interpreter that never imports the caller's script, so the script needs no main guard.
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from hornbeam.launch.worker import main; main(*map(int, sys.argv[1:4]))"
)

Inbox = SimpleQueue[tuple[int, Any]]


class RankProcess:
    """What the rank says arrives in `inbox`. A thread does the talking, since a pipe can block."""

    def __init__(self, rank: int, inbox: Inbox) -> None:
        self.rank = rank
        self.is_stopped = False
        self._inputs: SimpleQueue[list[bytes]] = SimpleQueue()
        pipes = [os.pipe() for _ in range(3)]
        (their_inputs, inputs), (reports, their_reports), (their_sentinel, self._sentinel) = pipes
        theirs = (their_inputs, their_reports, their_sentinel)
        try:
            # In a group of its own, Ctrl-C reaches the launcher alone, and whatever the rank
            # starts can be killed with it.
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, theirs), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=theirs,
                process_group=0,
            )
        except BaseException:
            for descriptor in (inputs, reports, self._sentinel):
                os.close(descriptor)
            raise
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        ends = Connection(inputs, readable=False), Connection(reports, writable=False)
        self._thread = threading.Thread(
            target=self._relay, args=(*ends, inbox), name="hornbeam-launch", daemon=True
        )
        self._thread.start()

    def _relay(self, inputs: Connection, reports: Connection, inbox: Inbox) -> None:
        with inputs, reports, contextlib.suppress(EOFError, OSError):
            inbox.put((self.rank, reports.recv()))
            pickles = self._inputs.get()
            with contextlib.suppress(BrokenPipeError):  # it may have failed, and said why
                while pickles:
                    inputs.send_bytes(pickles.pop(0))
            inbox.put((self.rank, reports.recv()))

    def send(self, pickles: list[bytes]) -> None:
        self._inputs.put(pickles)

    def ending(self) -> str | None:
        """How the process ended, if it has. Also notes whether it is stopped."""
        process = self._process
        if process.returncode is None:
            pid, status = os.waitpid(process.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if pid:
                self.is_stopped = os.WIFSTOPPED(status)
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    process.returncode = os.waitstatus_to_exitcode(status)
                    self._stop_group()
        if (code := process.returncode) is None:
            return None
        if code >= 0:
            return f"exited with status {code} before it returned a result"
        hint = ", perhaps for want of memory" if code == -signal.SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"

    def _stop_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.send([])

    def drain(self) -> None:
        """Wait until everything that an ended rank said is in the inbox."""
        self._thread.join(1.0)

    def kill(self) -> None:
        if self._process.returncode is None:
            self._stop_group()
        os.close(self._sentinel)
        self._process.wait()
        self.drain()
