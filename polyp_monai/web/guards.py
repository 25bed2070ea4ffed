"""The rule that keeps other web sites away from a server with no login. MONAI Label's server shares it."""

import ipaddress
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class RefuseOtherSites:
    """ASGI middleware that answers 403 to another site's page, and to another name for a loopback server.

    CORS only hides the answer from a foreign page; its request would still take effect. A page can also point its
    own name at 127.0.0.1 (DNS rebinding), which then shows in the `Host` header alone.

    Args:
        host: the address that the server listens on.
        origins: the other sites that are let in.
        detail: the sentence of a refusal.
    """

    def __init__(
        self,
        app: ASGIApp,
        host: str = "127.0.0.1",
        origins: Sequence[str] = (),
        detail: str = "Requests from other sites are refused.",
    ) -> None:
        self.app = app
        self.host = host
        self.origins = origins
        self.detail = detail

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._allows(Headers(scope=scope)):
            await self.app(scope, receive, send)
        else:
            await JSONResponse({"detail": self.detail}, 403)(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        address = headers.get("host", "")
        foreign = headers.get("origin") not in (None, f"http://{address}", *self.origins)
        rebound = is_loopback(self.host) and _name_in(address) not in (self.host, *_LOOPBACK_NAMES)
        return not foreign and not rebound


def _name_in(address: str) -> str | None:
    try:
        return urlsplit(f"//{address}").hostname
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
