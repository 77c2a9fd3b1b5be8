"""Tables of vectors, sharded over server ranks. See docs/parameter-server.md."""

from hornbeam.paramserver.checkpoint import Checkpoints
from hornbeam.paramserver.client import connect
from hornbeam.paramserver.layout import Layout
from hornbeam.paramserver.server import serve
from hornbeam.paramserver.table import LocalTable, Table

__all__ = ["Checkpoints", "Layout", "LocalTable", "Table", "connect", "serve"]
