"""Forming a job over TCP, in two phases: every rank binds, the addresses are swapped by whatever
means the cluster has, and then every rank connects."""

import math
import secrets
import socket
import sys
from collections.abc import Sequence
from typing import Any, Self

from hornbeam.comm.addresses import WILDCARDS, own_address, rank_on_host
from hornbeam.comm.communicator import Communicator, over
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.group import whole_number
from hornbeam.comm.handshake import DATA, HEARTBEAT, Address, Handshakes
from hornbeam.comm.heartbeat import HEARTBEAT_TIMEOUT, Heartbeat
from hornbeam.comm.transports.tcp import TcpTransport
from hornbeam.errors import CommError, ParameterError

CONNECT_TIMEOUT = 120.0
_MIN_SECRET_BYTES = 16


def new_secret() -> bytes:
    """A secret for one job. Hand it to the ranks by a private route, never on a command line."""
    return secrets.token_bytes(32)


def _check_system() -> None:
    if sys.platform == "win32":
        raise CommError(
            "Jobs of several processes do not run on Windows: use one process, whose threads "
            "give the same model, or WSL."
        )


def check_limits(heartbeat_timeout: Any, max_message_bytes: Any) -> None:
    """Refuse options, or a system, that ranks in separate processes cannot work with."""
    _check_system()
    whole_number("max_message_bytes", max_message_bytes, 1, 2**63 - 1)
    if heartbeat_timeout is not None and not (
        isinstance(heartbeat_timeout, int | float) and 0.5 <= heartbeat_timeout <= math.inf
    ):
        raise ParameterError(
            f"heartbeat_timeout must be at least 0.5 seconds, or None, not {heartbeat_timeout!r}"
        )


class Listener:
    """A port on `host`, an address of this machine. The others dial it, or else `advertise`.

    Either may be a network, for this machine's address in it, or hold `$VARIABLES`.
    """

    def __init__(
        self, host: str = "127.0.0.1", port: int = 0, *, advertise: str | None = None
    ) -> None:
        _check_system()
        host, advertise = own_address(host), advertise and own_address(advertise)
        try:
            family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
            self._socket = socket.create_server((host, port), family=family, backlog=4096)
        except OSError as error:
            raise CommError(f"cannot listen on {host}:{port}: {error}") from error
        bound, port = self._socket.getsockname()[:2]
        self.address: Address = (advertise or bound, port)

    def connect(
        self,
        rank: int,
        addresses: Sequence[Sequence[Any]],
        secret: bytes,
        *,
        timeout: float = CONNECT_TIMEOUT,
        heartbeat_timeout: float | None = HEARTBEAT_TIMEOUT,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> Communicator:
        """Join the ranks at `addresses`, of which this is number `rank`, and stop listening."""
        check_limits(heartbeat_timeout, max_message_bytes)
        rank = whole_number("rank", rank, 0, len(addresses) - 1)
        links, heartbeat = open_links(
            self, rank, addresses, secret, timeout, heartbeat_timeout, data=True
        )
        local_rank = rank_on_host([host for host, _ in addresses], rank)
        return over(
            TcpTransport(links), rank, len(addresses), max_message_bytes, heartbeat, local_rank
        )

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def listen(default: str, host: str | None, advertise: str | None) -> Listener:
    """A launcher's listener. `default` is this machine's address as its cluster knows it."""
    if host and own_address(host) in WILDCARDS:
        return Listener(host, advertise=advertise or default)
    return Listener(host or default, advertise=advertise)


def open_links(
    listener: Listener,
    rank: int,
    addresses: Sequence[Sequence[Any]],
    secret: bytes,
    timeout: float,
    heartbeat_timeout: float | None,
    *,
    data: bool,
) -> tuple[dict[int, socket.socket], Heartbeat | None]:
    """The heartbeat's two connections and, with `data`, one to each peer.

    A rank dials those below it and then answers those above, so none waits in a circle. The ring
    of heartbeats is closed by rank 0, which dials the last rank once it has answered everyone.
    """
    if not isinstance(secret, bytes) or len(secret) < _MIN_SECRET_BYTES:
        raise ParameterError(
            f"secret must be at least {_MIN_SECRET_BYTES} bytes; use comm.new_secret()"
        )
    size = len(addresses)
    if size == 1:
        listener.close()
        return {}, None
    before, after = (rank - 1) % size, (rank + 1) % size
    below, above = (range(rank), range(rank + 1, size)) if data else ((), ())
    handshakes = Handshakes(rank, [(host, port) for host, port in addresses], secret, timeout)
    dialled = {}
    try:
        with listener:
            for peer in below:
                dialled[peer, DATA] = handshakes.dial(peer, DATA)
            if rank > 0:
                dialled[before, HEARTBEAT] = handshakes.dial(before, HEARTBEAT)
            handshakes.accept(
                listener._socket, {(after, HEARTBEAT), *((peer, DATA) for peer in above)}
            )
        if rank == 0:
            dialled[before, HEARTBEAT] = handshakes.dial(before, HEARTBEAT)
    except BaseException:
        for link in (*dialled.values(), *handshakes.links.values()):
            link.close()
        raise
    heartbeat = Heartbeat(
        before,
        dialled.pop((before, HEARTBEAT)),
        handshakes.links.pop((after, HEARTBEAT)),
        heartbeat_timeout or math.inf,
    )
    return {peer: link for (peer, _), link in (dialled | handshakes.links).items()}, heartbeat
