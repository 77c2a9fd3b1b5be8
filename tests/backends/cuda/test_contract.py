from functools import partial

import pytest

from hornbeam.backends.cuda.backend import CudaBackend
from tests.backends.contract import BackendContract


class TestCudaBackend(BackendContract):
    @pytest.fixture
    def make_backend(self, card):
        return partial(CudaBackend, card.open())
