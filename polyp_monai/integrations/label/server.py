"""MONAI Label's own endpoints with safe defaults. `polyp-monai label` runs this module in Label's environment."""

import io
import json
import logging
import os
import signal
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse

from polyp_monai.errors import PolypError
from polyp_monai.integrations.label.parameters import check_request
from polyp_monai.web.guards import RefuseOtherSites

_TASKS = ("train", "batch_infer")


def serve(studies: str, model: str, runs: str, host: str, port: int, origins: list[str]) -> None:
    # By default these end the process on the spot, and patients' images would stay in the temporary folder.
    for name in {"SIGTERM", "SIGHUP", "SIGBREAK"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="polyp-label-", ignore_cleanup_errors=True) as scratch:
        # Label reads its settings from the environment, here and in the processes that it starts for training.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(Path(__file__).with_name("app")),
            MONAI_LABEL_STUDIES=studies,
            MONAI_LABEL_APP_CONF=json.dumps({"model": model, "runs": runs}),
            MONAI_LABEL_SESSION_PATH=str(Path(scratch) / "sessions"),
            MONAI_LABEL_AUTO_UPDATE_SCORING="false",
            PYTHONPATH=os.environ.get("PYTHONPATH", scratch),
            TMPDIR=scratch,
        )
        tempfile.tempdir = scratch
        from monailabel.interfaces.utils.app import app_instance

        app_instance().served.segmenter()
        app = _build_app(host, origins)
        print(f"MONAI Label is starting at http://{host}:{port}", flush=True)
        try:
            uvicorn.run(app, host=host, port=port, log_level="warning", timeout_graceful_shutdown=5)
        finally:
            _stop_tasks()


def _build_app(host: str, origins: list[str]) -> FastAPI:
    """Label's routes, without those for slides, proxies and replacing the model's file."""
    with redirect_stdout(io.StringIO()):  # it announces that it lets every origin in, which is not so here
        from monailabel.app import lifespan
    from monailabel.endpoints import activelearning, batch_infer, datastore, infer, info, session, train
    from monailabel.interfaces.exception import MONAILabelException

    def refuse(_: Any, error: Any) -> JSONResponse:
        return JSONResponse({"detail": getattr(error, "msg", str(error))}, 400)

    app = FastAPI(title="MONAI Label", lifespan=lifespan, docs_url="/", dependencies=[Depends(check_request)])
    for endpoints in (info, infer, batch_infer, train, activelearning, datastore, session):
        app.include_router(endpoints.router)
    app.add_exception_handler(PolypError, refuse)
    app.add_exception_handler(MONAILabelException, refuse)
    app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    detail = "Requests from other sites are refused; see --allow-origin."
    app.add_middleware(RefuseOtherSites, host=host, origins=origins, detail=detail)
    return app


def _stop_tasks() -> None:
    """A fine-tune would outlive the server, and Python would wait for it."""
    from monailabel.utils.async_tasks.utils import background_executors, stop_background_task

    for executor in background_executors.values():
        executor.shutdown(wait=False, cancel_futures=True)
    for task in _TASKS:
        stop_background_task(task)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger("task_train").setLevel(logging.INFO)
    try:
        serve(**json.loads(sys.argv[1]))
    except PolypError as error:
        sys.exit(f"error: {error}")
