"""Who may talk to the dashboard. Any page in the user's browser can reach loopback, so each is checked."""

from __future__ import annotations

import hmac
import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from email.message import Message

from benchtest.web.messages import JSON_TYPE, RefusedError

_HOST = re.compile(r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d{1,5})?")
_LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "[::1]"})


@dataclass(frozen=True)
class Guard:
    names: frozenset[str]
    """The host names that this machine answers to."""
    token: str | None
    """None on loopback."""
    cookie_name: str

    @staticmethod
    def for_bind(host: str, address: str, port: int) -> Guard:
        """`host` is as the user wrote it, and `address` is what it resolved to."""
        names = _LOOPBACK_NAMES | {host.lower()}
        cookie_name = f"benchtest-{port}"  # cookies ignore ports, and two dashboards must not share one
        if ipaddress.ip_address(address).is_loopback:
            return Guard(names, None, cookie_name)
        own = socket.gethostname().lower()
        return Guard(names | {own, f"{own.partition('.')[0]}.local"}, secrets.token_urlsafe(24), cookie_name)

    def host_name(self, headers: Message) -> str:
        """Refuse a name that is not ours, which is how a foreign site arrives after DNS rebinding."""
        hosts = headers.get_all("Host") or []
        match = _HOST.fullmatch(hosts[0].lower()) if len(hosts) == 1 else None
        if match and (match["name"] in self.names or (self.token and _is_address(match["name"]))):
            return match["name"]
        raise RefusedError(403, "The Host header is not this machine. Open the address that `serve` printed.")

    def is_token(self, offered: str) -> bool:
        return self.token is not None and hmac.compare_digest(offered.encode(), self.token.encode())

    def check_token(self, headers: Message) -> None:
        cookies = (pair.strip().partition("=") for pair in headers.get("Cookie", "").split(";"))
        offered = [value for name, _, value in cookies if name == self.cookie_name]
        offered.append(headers.get("Authorization", "").removeprefix("Bearer "))
        if self.token and not any(map(self.is_token, offered)):
            raise RefusedError(
                401, "This dashboard needs its token. Open the whole address that `serve` printed."
            )

    def cookie(self) -> str:
        return f"{self.cookie_name}={self.token}; Path=/; HttpOnly; SameSite=Lax"


def check_same_origin(headers: Message) -> None:
    """Scripts send neither header. Browsers send Origin with every change, and Sec-Fetch-Site with a GET."""
    own = f"http://{headers['Host']}".lower()
    is_foreign = headers.get("Origin", own).lower() != own
    if is_foreign or headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise RefusedError(403, "The request comes from another origin. Use the dashboard's own page.")


def check_json(headers: Message) -> None:
    """A form on another site can post other types without the browser asking first."""
    if headers.get_content_type() != JSON_TYPE:
        raise RefusedError(415, f"Changes are taken only as JSON. Send `Content-Type: {JSON_TYPE}`.")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True
