"""Who may join a job, and what a rank does with bytes that make no sense."""

import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hornbeam import comm
from hornbeam.comm import frames, handshake
from hornbeam.comm.communicator import over
from hornbeam.comm.transports.tcp import TcpTransport
from hornbeam.errors import CommError, ParameterError
from tests.comm.ranks import over_tcp


def join(listener, rank, addresses, secret, **options):
    with listener.connect(rank, addresses, secret, **options) as c:
        return c.allreduce(1)


def test_strangers_neither_join_nor_stall_the_job():
    listeners, secret = [comm.Listener(), comm.Listener()], comm.new_secret()
    addresses = json.loads(json.dumps([listener.address for listener in listeners]))
    assert {host for host, _ in addresses} == {"127.0.0.1"}
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as strangers:
        first = pool.submit(join, listeners[0], 0, addresses, secret)
        for words in [b"GET / HTTP/1.1\r\n" * 20, b"half", *[b""] * 150]:
            strangers.enter_context(socket.create_connection(listeners[0].address)).sendall(words)
        socket.create_connection(listeners[0].address).close()
        with pytest.raises(CommError, match="same secret"):
            join(comm.Listener(), 1, addresses, comm.new_secret())
        with pytest.raises(CommError, match="same list of addresses"):
            join(comm.Listener(), 1, [*addresses, addresses[1]], secret)
        assert join(listeners[1], 1, addresses, secret) == first.result() == 2
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(listeners[0].address)


def test_a_listener_must_prove_the_secret_too_and_never_sees_it():
    secret = comm.new_secret()
    with socket.create_server(("127.0.0.1", 0)) as mock, ThreadPoolExecutor(1) as pool:
        listener = comm.Listener()
        joining = pool.submit(join, listener, 1, [mock.getsockname(), listener.address], secret)
        with mock.accept()[0] as link:
            link.sendall(handshake.GREETING + bytes(32))
            answer = link.recv(1000)
            link.sendall(answer[-32:])  # the dialler's own proof is no good the other way round
            with pytest.raises(CommError, match="does not know this job's secret"):
                joining.result()
    assert secret not in answer


@pytest.mark.parametrize(("rank", "text"), [(0, "rank 1 did not join"), (1, "cannot join rank 0")])
def test_a_missing_rank_is_named(rank, text):
    with comm.Listener() as first, comm.Listener() as second, pytest.raises(CommError, match=text):
        addresses = [first.address, second.address]
        join((first, second)[rank], rank, addresses, comm.new_secret(), timeout=0.1)


def test_a_weak_secret_is_refused():
    with comm.Listener() as listener, pytest.raises(ParameterError, match="new_secret"):
        listener.connect(0, [listener.address], b"password")


def test_closing_leaves_no_thread():
    before = set(threading.enumerate())
    over_tcp(lambda c: c.barrier(), 3)
    assert set(threading.enumerate()) <= before


@contextlib.contextmanager
def rank_facing_a_mock():
    with socket.create_server(("127.0.0.1", 0)) as server:
        mock = socket.create_connection(server.getsockname())
        c = over(TcpTransport({1: server.accept()[0]}), 0, 2, frames.MAX_MESSAGE_BYTES)
    with c, mock:
        yield c, mock


def message(layout, payload):
    return frames.pack_head(frames.MESSAGE, 0, 0, layout, len(payload)) + payload


def test_frames_may_arrive_in_any_pieces():
    with rank_facing_a_mock() as (c, mock):
        mock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = c.irecv(), c.irecv()
        for byte in message(b'[[2], "|u1"]', b"\1\2") + message(b'[[], "|u1"]', b"\3"):
            mock.sendall(bytes([byte]))
            requests[1].test()
        assert [request.wait().array.tolist() for request in requests] == [[1, 2], 3]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (frames.HEADER.pack(frames.DATA, 0, 0, 1, 1 << 60), "over the limit"),
        (frames.HEADER.pack(frames.DATA, 1 << 31, 0, 1, 0), "damaged header"),
        (frames.HEADER.pack(99, 0, 0, 1, 0), "damaged header"),
        (message(b'[[1], "|O"]', bytes(8)), "cannot be object"),
        (message(b'[[1000000000000], "<f8"]', bytes(8)), "8 bytes cannot be"),
        (message(b"\x80\x04not json", b""), "unreadable layout"),
        (message(b'[[8], "|u1"]', bytes(8))[:-1], "rank 1 died"),
    ],
)
def test_a_damaged_frame_is_an_error(data, text):
    with rank_facing_a_mock() as (c, mock):
        mock.sendall(data)
        mock.shutdown(socket.SHUT_WR)
        with pytest.raises(CommError, match=text):
            c.recv()
