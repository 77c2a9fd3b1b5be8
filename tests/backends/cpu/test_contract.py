import pytest

from hornbeam.backends.cpu.backend import CpuBackend
from tests.backends.contract import BackendContract


class TestCpuBackend(BackendContract):
    @pytest.fixture
    def make_backend(self):
        return CpuBackend
