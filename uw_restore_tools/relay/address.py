"""``udp://HOST:PORT``, as QGroundControl and BlueOS spell it."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from uw_restore_core.errors import RestoreError
from uw_restore_tools.relay.passwords import shown

_LOOPBACK = {4: "127.0.0.1", 6: "::1"}


@dataclass(frozen=True)
class UdpAddress:
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, text: str) -> "UdpAddress":
        try:
            parts = urlsplit(text.strip())
            name, port = parts.hostname, parts.port
        except ValueError:
            name = port = None
        if not name or not port or parts.scheme != "udp" or parts.path.strip("/") or parts.query:
            raise RestoreError(f"{shown(text)!r} is not udp://HOST:PORT. Write, for example, udp://127.0.0.1:5600.")
        try:
            found = socket.getaddrinfo(name, port, type=socket.SOCK_DGRAM)
        except (socket.gaierror, UnicodeError):
            raise RestoreError(f"The host in {shown(text)!r} is not known. Give its IP address.") from None
        # IPv4 first: `localhost` is often ::1 too, where QGroundControl does not listen.
        hosts = [ipaddress.ip_address(entry[4][0]) for entry in found]
        return cls(min(hosts, key=lambda host: host.version), port)

    def __str__(self) -> str:
        return f"udp://[{self.host}]:{self.port}" if self.host.version == 6 else f"udp://{self.host}:{self.port}"

    @property
    def pair(self) -> tuple[str, int]:
        return str(self.host), self.port

    def new_socket(self) -> socket.socket:
        return socket.socket(socket.AF_INET6 if self.host.version == 6 else socket.AF_INET, socket.SOCK_DGRAM)

    def as_destination(self) -> "UdpAddress":
        """QGroundControl shows its own address as 0.0.0.0, which to a sender means this computer."""
        if self.host.is_unspecified:
            return UdpAddress(ipaddress.ip_address(_LOOPBACK[self.host.version]), self.port)
        return self

    def hears(self, destination: "UdpAddress") -> bool:
        """Whether a socket bound here would receive what is sent there."""
        if self.port != destination.port:
            return False
        return self.host == destination.host or (self.host.is_unspecified and destination._is_this_computer())

    def _is_this_computer(self) -> bool:
        try:
            with self.new_socket() as probe:
                probe.bind((str(self.host), 0))
        except OSError:
            return False
        return True
