"""Opening connections between ranks that prove to each other that they know the job's secret.

    listener: greeting, nonce
    dialler:  nonce, claim, HMAC("dial", both nonces, claim)
    listener: HMAC("accept", both nonces, claim)

Every part has a fixed size, and the claim (who is calling whom, and what for) is not looked at
until its HMAC is found right. The secret itself never travels. Handshakes are served side by side,
so a stranger that connects and says nothing delays nobody.
"""

import contextlib
import hmac
import secrets
import selectors
import socket
import struct
import time
from collections.abc import Sequence

from hornbeam.comm import heartbeat
from hornbeam.errors import CommError

Address = tuple[str, int]
DATA, HEARTBEAT = 0, 1
LinkId = tuple[int, int]  # peer and purpose

GREETING = b"hornbeam comm 1\n"
_NONCE_BYTES = _PROOF_BYTES = 32
_CLAIM = struct.Struct("<IIIB")  # dialler, listener, number of ranks, purpose
_ANSWER_BYTES = _NONCE_BYTES + _CLAIM.size + _PROOF_BYTES
_MAX_UNVERIFIED = 128


class Handshakes:
    """One rank's connections while they are being made."""

    def __init__(
        self, rank: int, addresses: Sequence[Address], secret: bytes, timeout: float
    ) -> None:
        self.links: dict[LinkId, socket.socket] = {}
        self._rank, self._addresses, self._secret = rank, addresses, secret
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def _prove(self, role: bytes, transcript: bytes) -> bytes:
        return hmac.digest(self._secret, role + transcript, "sha256")

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError(f"no answer within {self._timeout:g} s")
        return left

    def dial(self, peer: int, purpose: int) -> socket.socket:
        host, port = self._addresses[peer]
        try:
            family, _, _, _, target = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            with contextlib.ExitStack() as on_failure:
                link = on_failure.enter_context(socket.socket(family))
                if purpose == HEARTBEAT:
                    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, heartbeat.BUFFER_BYTES)
                link.settimeout(self._time_left())
                link.connect(target)
                self._introduce(link, _CLAIM.pack(self._rank, peer, len(self._addresses), purpose))
                on_failure.pop_all()
                return link
        except OSError as error:
            raise CommError(
                f"rank {self._rank} cannot join rank {peer} at {host}:{port}: {error}"
            ) from error

    def _introduce(self, link: socket.socket, claim: bytes) -> None:
        challenge = self._read(link, len(GREETING) + _NONCE_BYTES)
        if not challenge.startswith(GREETING):
            raise ConnectionError("what listens there is not a rank of this version of Hornbeam")
        answer = secrets.token_bytes(_NONCE_BYTES) + claim
        link.sendall(answer + self._prove(b"dial", challenge + answer))
        if not hmac.compare_digest(
            self._read(link, _PROOF_BYTES), self._prove(b"accept", challenge + answer)
        ):
            raise ConnectionError("it does not know this job's secret")

    def _read(self, link: socket.socket, count: int) -> bytes:
        data = b""
        while len(data) < count:
            link.settimeout(self._time_left())
            if not (part := link.recv(count - len(data))):
                raise ConnectionError(
                    "it hung up; all ranks must have the same secret and the same list of addresses"
                )
            data += part
        return data

    def accept(self, listener: socket.socket, expected: set[LinkId]) -> None:
        """Serve `listener` until every expected link is in `links`."""
        unverified: dict[socket.socket, tuple[bytes, bytearray]] = {}
        listener.setblocking(False)
        with selectors.DefaultSelector() as selector:

            def dismiss(link: socket.socket) -> None:
                selector.unregister(link)
                del unverified[link]
                if link not in self.links.values():
                    link.close()

            selector.register(listener, selectors.EVENT_READ)
            try:
                while missing := expected - self.links.keys():
                    ready = {key.fileobj for key, _ in selector.select(self._time_left())}
                    for link in [link for link in unverified if link in ready]:
                        if not self._hear(link, *unverified[link], expected):
                            dismiss(link)
                    if listener in ready and (greeted := _greet(listener)):
                        if len(unverified) >= _MAX_UNVERIFIED + len(expected):
                            dismiss(next(iter(unverified)))
                        unverified[greeted[0]] = greeted[1], bytearray()
                        selector.register(greeted[0], selectors.EVENT_READ)
            except TimeoutError:
                names = ", ".join(f"rank {peer}" for peer in sorted({peer for peer, _ in missing}))
                raise CommError(
                    f"{names} did not join rank {self._rank} within {self._timeout:g} s"
                ) from None
            finally:
                for link in list(unverified):
                    dismiss(link)

    def _hear(
        self, link: socket.socket, challenge: bytes, heard: bytearray, expected: set[LinkId]
    ) -> bool:
        """Read more of an answer, and admit its sender if it is right. True if more is to come."""
        with contextlib.suppress(OSError):
            part = link.recv(_ANSWER_BYTES - len(heard))
            heard += part
            if len(heard) < _ANSWER_BYTES:
                return bool(part)
            transcript = challenge + heard[:-_PROOF_BYTES]
            if hmac.compare_digest(heard[-_PROOF_BYTES:], self._prove(b"dial", transcript)):
                peer, called, size, purpose = _CLAIM.unpack_from(heard, _NONCE_BYTES)
                is_for_us = (called, size) == (self._rank, len(self._addresses))
                if is_for_us and (peer, purpose) in expected - self.links.keys():
                    link.sendall(self._prove(b"accept", transcript))
                    self.links[peer, purpose] = link
        return False


def _greet(listener: socket.socket) -> tuple[socket.socket, bytes] | None:
    try:
        link, _ = listener.accept()
    except (BlockingIOError, ConnectionError):
        return None
    link.setblocking(False)
    challenge = GREETING + secrets.token_bytes(_NONCE_BYTES)
    with contextlib.suppress(OSError):  # one that has hung up is dismissed when it is next read
        link.sendall(challenge)
    return link, challenge
