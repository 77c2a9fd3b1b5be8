"""`hornbeam warm-up`: run the `sample_jobs`, so that their kernels are compiled and cached."""

import argparse
import sys
import time
import warnings

from tqdm import tqdm

from hornbeam import launch
from hornbeam.cli.sample_jobs import sample_jobs
from hornbeam.comm import Communicator, single
from hornbeam.errors import HornbeamError
from hornbeam.runtime import kernel_cache, log, parallel_compile
from hornbeam.runtime.pool import thread_count

# Each holds some 400 MB, and all wait for the longest kernel.
_MOST_PROCESSES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(args: argparse.Namespace) -> None:
    started, folder = time.perf_counter(), kernel_cache.cache_folder()
    processes = min(thread_count(), _MOST_PROCESSES)
    if processes == 1 or folder.problem or sys.platform == "win32":
        problems = _run_share(single())
    else:
        problems = set().union(*launch.run(_run_share, processes))
    if problems:
        raise HornbeamError(
            f"The kernels cannot be kept, because {min(problems)}. "
            "Set HORNBEAM_CACHE_DIR to a folder of your own."
        )
    print(f"The kernels are compiled and cached ({time.perf_counter() - started:.1f} s).")


def _run_share(comm: Communicator) -> set[str]:
    """Run this rank's jobs. Return the reasons, if any, why their kernels were not stored."""
    parallel_compile.forgo_helpers()
    jobs = sample_jobs()[comm.rank :: comm.size]
    is_shown = comm.rank == 0 and sys.stderr.isatty()
    with warnings.catch_warnings(action="ignore"), log.silenced():
        for job in tqdm(jobs, "compiling", leave=False, disable=not is_shown):
            job()
    return kernel_cache.problems_met()
