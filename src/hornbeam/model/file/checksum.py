"""The `checksum:` line, by which a change to a saved model is noticed.

It holds two CRC-32s of the rest of the file, and either may match. The first is of the bytes as
they were written, and is quick to check. The second leaves out spaces, tabs and line ends, so a
file that an editor has only saved again still passes.
"""

import zlib

from hornbeam.model.file.fields import Lines
from hornbeam.runtime import log

_PREFIX = "checksum:"
_WHITE_SPACE = b" \t\n"


def with_checksum(pieces: list[str], last_line: str) -> str:
    """A file's text. LightGBM reads its categories from the last line, so that stays last."""
    ending = f"\n\n{last_line}\n"
    exact = loose = 0
    for piece in (*pieces, ending):
        content = piece.encode(errors="surrogatepass")
        exact = zlib.crc32(content, exact)
        loose = zlib.crc32(content.translate(None, _WHITE_SPACE), loose)
    return "".join([*pieces, f"{_PREFIX}{exact:08x} {loose:08x}", ending])


def warn_if_changed(content: bytes, footer: Lines) -> None:
    """A file that has no checksum passes."""
    line = next((line for _, line in reversed(footer) if line.startswith(_PREFIX)), None)
    if line is None:
        return
    exact, _, loose = line.removeprefix(_PREFIX).partition(" ")
    encoded = line.encode(errors="surrogatepass")
    start = content.rindex(encoded)
    before, after = memoryview(content)[:start], content[start + len(encoded) :]
    if exact == f"{zlib.crc32(after, zlib.crc32(before)):08x}":
        return
    if loose != f"{zlib.crc32((bytes(before) + after).translate(None, _WHITE_SPACE)):08x}":
        log.warning(
            "The model has changed since it was saved: it does not match its checksum. If you "
            f"edited it, delete the line that starts with {_PREFIX!r}; if not, use an intact copy."
        )
