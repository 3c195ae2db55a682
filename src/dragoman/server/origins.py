"""Which web pages may call the server: the defence against cross-origin requests, DNS rebinding and framing."""

import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers

from dragoman.core.errors import DragomanError
from dragoman.server.errors import Refusal

_ANY_ORIGIN = "*"
_AUTHORITY = re.compile(r"(?P<host>\[[0-9a-f:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?")
_ORIGIN = re.compile(rf"(?P<scheme>[a-z][a-z0-9+.-]*)://{_AUTHORITY.pattern}/?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}


class OriginPolicy:
    """The policy admits programs, the server's own page, and the pages of the origins that it is given."""

    def __init__(self, host: str = "localhost", allowed_origins: Iterable[str] = ()) -> None:
        """Trust `host`, which the server listens on, and the origins with their host names. `*` trusts everyone."""
        self.origins = [origin if origin == _ANY_ORIGIN else _normalize_origin(origin) for origin in allowed_origins]
        self._host_names = {"localhost", _ascii_name(host)}
        self._host_names.update(match["host"] for origin in self.origins if (match := _ORIGIN.fullmatch(origin)))

    def check(self, method: str, headers: Headers) -> None:
        """Refuse a request that another web page may have made. CORS would only hide the answer from that page."""
        if _ANY_ORIGIN in self.origins:
            return
        host = headers.get("host", "localhost").lower()
        origin = headers.get("origin")
        if not self._is_trusted_host(host, has_origin=origin is not None):
            remedy = "Use its IP address, or start it with --allow-origin and the address that you use."
            raise Refusal(403, f"The server does not answer to the name {host[:100]}. {remedy}")
        if origin is not None:
            is_allowed = origin in (*self.origins, f"http://{host}", f"https://{host}")
        else:
            # A browser names no origin when it loads an image or a script, or follows a link. Only the link is wanted.
            is_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
            is_allowed = is_link or headers.get("sec-fetch-site") not in ("cross-site", "same-site")
        if not is_allowed:
            raise Refusal(403, "Other web pages may not call this server. Start it with --allow-origin to let one.")

    def _is_trusted_host(self, authority: str, *, has_origin: bool) -> bool:
        """Tell whether the Host header holds a name that no stranger's DNS server can point at this machine."""
        match = _AUTHORITY.fullmatch(authority)
        if match is None:
            return False
        name = match["host"]
        if name.removesuffix(".") in self._host_names or _is_ip_address(name):
            return True
        # Public DNS has no names without a dot. Programs use them, such as a container that calls another.
        return "." not in name and not has_origin


def _normalize_origin(origin: str) -> str:
    """Return an origin as a browser writes it in the Origin header."""
    match = _ORIGIN.fullmatch(origin.strip().lower())
    if match is None:
        raise DragomanError(
            f"{origin!r} is not an origin. Give a scheme, a host name and perhaps a port, with no path, "
            "as in https://example.org or http://localhost:3000."
        )
    port = "" if match["port"] in (None, _DEFAULT_PORTS.get(match["scheme"])) else f":{match['port']}"
    return f"{match['scheme']}://{_ascii_name(match['host'])}{port}"


def _ascii_name(host: str) -> str:
    try:
        return host.lower().encode("idna").decode()
    except UnicodeError:
        raise DragomanError(f"{host!r} is not a host name. Check its spelling.") from None


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True
