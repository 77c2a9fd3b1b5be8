import os

import pytest

from hornbeam.launch.mpi import find_mpi_launcher, unconnected_tasks

BATCH_SCRIPT = {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}
SRUN = BATCH_SCRIPT | {"SLURM_STEP_NUM_TASKS": "4"}
PMIX = {"PMIX_RANK": "0"}


@pytest.mark.parametrize(
    ("environment", "found", "unconnected"),
    [
        ({}, None, 0),
        (BATCH_SCRIPT, None, 0),
        (SRUN, None, 4),
        (SRUN | PMIX, ("srun", 4), 0),
        (SRUN | PMIX | {"SLURM_STEP_NUM_TASKS": "1"}, None, 0),
        (SRUN | PMIX | {"OMPI_COMM_WORLD_SIZE": "6"}, ("mpiexec", 6), 0),
        (SRUN | {"PMI_SIZE": "1"}, None, 0),
        ({"PMI_SIZE": "2"}, ("mpiexec", 2), 0),
        (PMIX, ("mpiexec", None), 0),
    ],
)
def test_the_job_is_read_from_the_environment(monkeypatch, environment, found, unconnected):
    monkeypatch.setattr(os, "environ", environment)
    launcher = find_mpi_launcher()
    assert (launcher and (launcher.name, launcher.size)) == found
    assert unconnected_tasks() == unconnected
