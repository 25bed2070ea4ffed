"""A guarded web server on the loopback address, in a thread of its own."""

import errno
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.web.guards import RefuseOtherSites

_HOST = "127.0.0.1"
# Another site sends no Origin when it embeds a picture or a page, so the browser is told to refuse that.
# Patients' pictures also stay out of the browser's cache.
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


@contextmanager
def serving(routes: Sequence[BaseRoute], port: int = 0) -> Iterator[str]:
    """Serve `routes` during the block, and give their address. Port 0 takes any free port.

    A `PolypError` or `OSError` from a route becomes a 400 whose JSON has the sentence under `detail`.
    """
    app = Starlette(
        routes=routes,
        middleware=[Middleware(RefuseOtherSites, host=_HOST)],
        exception_handlers={PolypError: _explain, OSError: _explain},
    )
    config = uvicorn.Config(
        app,
        headers=_HEADERS,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with _listen(port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="web server", daemon=True)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"The port must be from 0 to 65535, not {port}")
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PolypError(f"Port {port} is in use. Choose another with --port, or 0 for any free one.") from None
        raise
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms for an ACK
    return listener


def _explain(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="backslashreplace").decode()}, 400)
