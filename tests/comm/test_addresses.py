from concurrent.futures import ThreadPoolExecutor

import pytest

from hornbeam import comm, launch
from hornbeam.comm.addresses import own_address
from hornbeam.comm.rendezvous import listen
from hornbeam.errors import CommError


def test_a_setting_is_an_address_a_variable_or_a_network(monkeypatch):
    monkeypatch.setenv("POD_IP", "127.0.0.5")
    settings = "localhost", "$POD_IP", "127.0.0.0/8"
    assert [*map(own_address, settings)] == ["localhost", "127.0.0.5", "127.0.0.1"]


@pytest.mark.parametrize(
    ("setting", "text"),
    [("$NO_SUCH_NAME", "not set"), ("127.0.0.0/40", "no address"), ("127.9.0.0/16", "no address")],
)
def test_a_setting_that_fits_nothing_is_named(setting, text):
    with pytest.raises(CommError, match=text) as caught:
        comm.Listener(setting)
    assert setting in str(caught.value)


@pytest.mark.parametrize(
    ("host", "advertise", "bound", "advertised"),
    [
        (None, None, "127.0.0.2", "127.0.0.2"),
        ("127.0.0.3", None, "127.0.0.3", "127.0.0.3"),
        ("127.0.0.1", "localhost", "127.0.0.1", "localhost"),
    ],
)
def test_what_a_launcher_binds_and_advertises(host, advertise, bound, advertised):
    with listen("127.0.0.2", host, advertise) as listener:
        assert (listener._socket.getsockname()[0], listener.address[0]) == (bound, advertised)


def test_a_wildcard_is_never_advertised(monkeypatch):
    monkeypatch.setattr(comm.rendezvous, "Listener", lambda host, advertise: (host, advertise))
    assert listen("127.0.0.2", "0.0.0.0", None) == ("0.0.0.0", "127.0.0.2")


def test_ranks_dealt_in_turn_to_two_hosts_count_from_zero_on_each():
    listeners = [comm.Listener(f"127.0.0.{1 + rank % 2}") for rank in range(4)]
    addresses, secret = [each.address for each in listeners], comm.new_secret()

    def join(rank):
        with listeners[rank].connect(rank, addresses, secret) as c:
            return c.local_rank, c.split(rank).local_rank

    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(join, range(4))] == [(0, 0), (0, 0), (1, 1), (1, 1)]


@pytest.mark.parametrize("start", [comm.Listener, comm.from_mpi, lambda: launch.run(print, 2)])
def test_windows_is_refused_in_a_sentence(monkeypatch, start):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(CommError, match="do not run on Windows"):
        start()
