"""Who may use the panel. A page from another site runs in the pilot's own browser, so loopback alone is no guard."""

import hmac
import ipaddress
import re
import secrets
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from uw_restore_core.errors import RestoreError
from uw_restore_tools.relay.passwords import shown

# Cockpit as a desktop program, and as BlueOS serves it. Any other page could lay its own buttons over ours.
_BLUEOS_NAMES = ("blueos", "blueos-avahi", "blueos-ethernet", "blueos-wifi", "blueos-hotspot", "companion")
_BLUEOS_ADDRESSES = ("192.168.2.2", "192.168.3.1", "192.168.42.1")  # By the tether, USB and its hotspot.
_HOSTS = ("localhost", "127.0.0.1", *_BLUEOS_ADDRESSES, *(f"{name}.local" for name in _BLUEOS_NAMES))
_COCKPIT = ("file:", *(f"http://{host}:*" for host in _HOSTS))
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
_SITE = re.compile(r"https?://[A-Za-z0-9.-]+(:(\d+|\*))?/?")
_LOOPBACK_NAME = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int
    token: str
    framed_by: tuple[str, ...]

    @classmethod
    def parse(cls, address: str, token: str = "", framed_by: Sequence[str] = ()) -> "Access":
        name, _, port = address.strip().rpartition(":")
        try:
            host = ipaddress.ip_address("127.0.0.1" if name in ("", "localhost") else name.strip("[]"))
            if not 0 < int(port) < 2**16:
                raise ValueError
        except ValueError:
            raise RestoreError(f"--panel is {shown(address)!r}. Give a port, such as 8080, or IP:PORT.") from None
        example = f"such as --panel-token {secrets.token_hex(12)}"
        if token and not _TOKEN.fullmatch(token):
            raise RestoreError(f"--panel-token must be 16 or more letters and digits, {example}.")
        if not token and not host.is_loopback:
            raise RestoreError(f"Other computers can reach a panel on {host}, so it needs a token, {example}.")
        for site in framed_by:
            if not _SITE.fullmatch(site):
                raise RestoreError(f"--panel-frame is {shown(site)!r}. Give a site, such as http://10.0.0.2:8000.")
        return cls(host, int(port), token, tuple(site.rstrip("/") for site in framed_by))

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if self.host.version == 6 else self.host
        return f"http://{host}:{self.port}/" + "?token=YOUR-TOKEN" * bool(self.token)

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if self.host.version == 6 else socket.AF_INET
        try:
            return socket.create_server((str(self.host), self.port), family=family)
        except OSError as error:
            raise RestoreError(
                f"The panel cannot listen on {self.host}:{self.port} ({error.strerror}). Give --panel another port."
            ) from None

    def headers(self, front_door: bool) -> dict[str, str]:
        """Cockpit fetches the ``front_door``, the page's own address, before it makes a frame. It holds no state."""
        ancestors = " ".join((*_COCKPIT, *self.framed_by))
        return {
            "Content-Security-Policy": f"default-src 'self'; img-src blob: data:; frame-ancestors {ancestors}",
            "Cross-Origin-Resource-Policy": "cross-origin" if front_door else "same-origin",
            **({"Access-Control-Allow-Origin": "*"} if front_door else {}),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
        }

    def refusal(self, headers: Mapping[str, str], query_token: str, public: bool) -> tuple[int, str] | None:
        """The status and the reason, unless the request may go on. ``public`` files are the same in every relay."""
        host = headers.get("Host", "")
        # A site can point its own name at 127.0.0.1, but cannot know a token.
        if not self.token and not _LOOPBACK_NAME.fullmatch(host):
            return 403, f"Open the panel as {self.url}"
        if public:
            return None
        is_foreign = headers.get("Origin", f"http://{host}").lower() != f"http://{host}".lower()
        if is_foreign or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            return 403, "Another site's page may not use the panel."
        given = query_token or headers.get("Authorization", "").removeprefix("Bearer ")
        if self.token and not hmac.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return 401, "The panel needs its token. End its address in /?token=YOUR-TOKEN."
        return None
