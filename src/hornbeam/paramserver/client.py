"""A worker's connection to a table that lives on servers."""

import contextlib
from collections.abc import Iterator

from hornbeam.comm import Communicator
from hornbeam.paramserver.geo import GeoTable, Weigh
from hornbeam.paramserver.layout import Layout
from hornbeam.paramserver.remote import RemoteTable


@contextlib.contextmanager
def connect(
    comm: Communicator, layout: Layout, weigh: Weigh | None = None
) -> Iterator[RemoteTable | GeoTable]:
    """The table, for a worker. The servers return once every worker has left its block.

    In `geo` mode, `weigh` may replace the plain difference between a worker's rows and the
    servers'. After an error nothing is sent: the launcher fails the other ranks.
    """
    remote = RemoteTable(layout.join(comm, as_server=False), layout)
    table = GeoTable(remote, layout.geo_steps, weigh) if layout.mode == "geo" else remote
    yield table
    table.close()
