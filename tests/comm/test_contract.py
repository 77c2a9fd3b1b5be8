import pytest

from hornbeam import launch
from tests.comm.contract import check_all
from tests.comm.ranks import on_each_transport


@on_each_transport
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7])
def test_contract(run, size):
    assert run(check_all, size) == list(range(size))


def test_contract_between_processes():
    assert launch.run(check_all, 3) == [0, 1, 2]
