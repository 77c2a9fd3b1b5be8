"""What travels between two ranks: a header, a note and a payload.

The note is text that describes the payload: a collective's signature, a message's shape and
dtype, or the reason for a failure. Both sizes are checked before anything is allocated for them.
"""

import struct

from hornbeam.errors import CommError

HEADER = struct.Struct("<BIQqQ")
"""Kind, bytes in the note, communicator, call number or tag, bytes in the payload."""

DATA = 1  # part of a collective
PROBE = 2  # the signature of a collective that is taking long, for comparison only
MESSAGE = 3  # point to point
GOODBYE = 4  # the sender has finished
ABORT = 5  # the job has failed

MAX_NOTE_BYTES = 1 << 17
MAX_MESSAGE_BYTES = 1 << 36

Header = tuple[int, int, int, int, int]


def pack_head(kind: int, context: int, tag: int, note: bytes, payload_bytes: int = 0) -> bytes:
    return HEADER.pack(kind, len(note), context, tag, payload_bytes) + note


def read_header(peer: int, data: bytes | memoryview, start: int, limit: int) -> Header:
    header: Header = HEADER.unpack_from(data, start)
    kind, note_bytes, _, _, payload_bytes = header
    if not DATA <= kind <= ABORT or note_bytes > MAX_NOTE_BYTES:
        raise CommError(f"rank {peer} sent a damaged header")
    if payload_bytes > limit:
        raise too_large(f"a message from rank {peer}", payload_bytes, limit)
    return header


def too_large(what: str, num_bytes: int, limit: int) -> CommError:
    return CommError(
        f"{what} has {num_bytes:,} bytes, over the limit of {limit:,}; "
        "send it in parts or raise max_message_bytes"
    )
