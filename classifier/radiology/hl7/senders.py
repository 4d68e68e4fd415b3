"""The list of hosts that may send HL7 messages."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

_HOST_NAME = re.compile(r"(?=.*[a-zA-Z])[\w-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)


class Senders:
    """The allowed IP addresses, networks and host names.

    Host names are resolved for each connection, because their addresses can change.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self._networks: list[IPv4Network | IPv6Network] = []
        self._names: list[str] = []
        for entry in filter(None, map(str.strip, entries)):
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                if not _HOST_NAME.fullmatch(entry):
                    raise ValueError(f"{entry} is not an IP address, a network or a host name.") from None
                self._names.append(entry)

    def __contains__(self, address: str) -> bool:
        if any(ip_address(address) in network for network in self._networks):
            return True
        for name in self._names:
            with suppress(OSError):
                if address in {found[4][0] for found in socket.getaddrinfo(name, None)}:
                    return True
        return False
