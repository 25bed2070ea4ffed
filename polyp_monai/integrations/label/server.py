"""MONAI Label's own server with safe defaults. `polyp-monai label` runs this module in Label's environment."""

import ipaddress
import json
import logging
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse

from polyp_monai.errors import PolypError

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def serve(studies: str, model: str, runs: str, host: str, port: int, origins: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="polyp-label-") as scratch:
        # Label reads its settings from the environment, here and in the processes that it starts for training.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(Path(__file__).with_name("app")),
            MONAI_LABEL_STUDIES=studies,
            MONAI_LABEL_APP_CONF=json.dumps({"model": model, "runs": runs}),
            MONAI_LABEL_SESSION_PATH=str(Path(scratch) / "sessions"),
            MONAI_LABEL_AUTO_UPDATE_SCORING="false",
            PYTHONPATH=os.environ.get("PYTHONPATH", scratch),
        )
        tempfile.tempdir = scratch  # uploads that Label forgets to delete go when the server does
        from monailabel.app import app
        from monailabel.interfaces.utils.app import app_instance

        app_instance().served.segmenter()
        app.user_middleware.clear()  # its CORS lets any web page in
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
        app.add_exception_handler(PolypError, lambda _, error: JSONResponse({"detail": str(error)}, 400))

        @app.middleware("http")
        async def refuse_other_sites(request: Request, call_next: Any) -> Response:
            """CORS only hides the answer from a foreign page; its request would still train or delete."""
            foreign = request.headers.get("origin") not in (None, f"http://{request.headers.get('host')}", *origins)
            rebound = _is_loopback(host) and request.url.hostname not in (host, *_LOOPBACK_NAMES)
            if foreign or rebound:
                return JSONResponse({"detail": "Requests from other sites are refused; see --allow-origin."}, 403)
            return await call_next(request)

        print(f"MONAI Label is starting at http://{host}:{port}", flush=True)
        uvicorn.run(app, host=host, port=port, log_level="warning")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger("task_train").setLevel(logging.INFO)
    try:
        serve(**json.loads(sys.argv[1]))
    except PolypError as error:
        sys.exit(f"error: {error}")
