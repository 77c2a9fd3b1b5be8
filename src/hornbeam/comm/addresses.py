"""Which address a rank listens on, and which it gives the others to dial."""

import ipaddress
import os
import socket
from collections.abc import Sequence

from hornbeam.errors import CommError

WILDCARDS = ("0.0.0.0", "::")


def own_address(setting: str) -> str:
    """What one setting for a whole job means on this machine.

    `$NAME` is this rank's environment variable, and a network, such as 10.0.0.0/24, is this
    machine's address in it. An address or a host name is itself.
    """
    expanded = os.path.expandvars(setting)
    if "$" in expanded:
        raise CommError(f"the address {setting} names a variable that is not set on this rank")
    if "/" not in expanded:
        return expanded
    try:
        network = ipaddress.ip_network(expanded, strict=False)
        family = socket.AF_INET if network.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            # This sends nothing. It has the system choose the address that it would send from.
            probe.connect((str(next(iter(network.hosts()))), 1))
            address: str = probe.getsockname()[0]
        if ipaddress.ip_address(address) in network:
            return address
    except (OSError, ValueError) as error:
        raise CommError(f"{socket.gethostname()} has no address in {expanded}: {error}") from error
    raise CommError(f"{socket.gethostname()} has no address in {expanded}")


def rank_on_host(hosts: Sequence[str], rank: int) -> int:
    """How many lower ranks share this rank's host."""
    return hosts[:rank].count(hosts[rank])
