"""The command for MONAI Label."""

import json
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from polyp_monai.cli.shared import MODEL_HELP, Commands, add_command
from polyp_monai.cli.side import become, install_environment
from polyp_monai.errors import UsageError
from polyp_monai.integrations.environments import LABEL
from polyp_monai.media.files import write_text


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, label, "annotate with the model's help in MONAI Label")
    parser.add_argument(
        "studies", nargs="?", type=Path, metavar="STUDIES", help="a folder of stills, DICOM files and videos"
    )
    parser.add_argument("--install", action="store_true", help="create MONAI Label's environment, and stop")
    parser.add_argument(
        "--cvat-function", type=Path, metavar="DIR", help="write CVAT's functions for this --host and --port, and stop"
    )
    parser.add_argument("--model", default="accurate", help=MODEL_HELP)
    parser.add_argument("--runs", type=Path, metavar="DIR", help="where fine-tunes go; by default STUDIES/runs")
    parser.add_argument("--host", default="127.0.0.1", help="the server has no login, so think before changing this")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--allow-origin", action="append", default=[], metavar="URL", help="let this web page in")


def label(arguments: Namespace) -> int:
    if arguments.install:
        return install_environment(LABEL)
    if arguments.cvat_function:
        return write_cvat_function(arguments.cvat_function, arguments.host, arguments.port)
    if not arguments.studies or not arguments.studies.is_dir():
        raise UsageError(f"STUDIES must be a folder of images, not {arguments.studies}")
    from polyp_monai.integrations.label.extraction import extract_frames

    python = LABEL.python()
    studies = arguments.studies.resolve()
    runs = (arguments.runs or studies / "runs").resolve()
    extract_frames(studies, runs, arguments.model)
    settings = {
        "studies": str(studies),
        "model": arguments.model,
        "runs": str(runs),
        "host": arguments.host,
        "port": arguments.port,
        "origins": [origin.rstrip("/") for origin in arguments.allow_origin],
    }
    become(python, "polyp_monai.integrations.label.server", json.dumps(settings))


def write_cvat_function(folder: Path, host: str, port: int) -> int:
    from polyp_monai.web.guards import is_loopback

    if is_loopback(host) or host in ("0.0.0.0", "::"):
        raise UsageError(
            f"CVAT's containers cannot reach the server at {host}. Give their network's gateway as --host."
        )
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty")
    for name in ("function.yaml", "interactor.yaml", "main.py"):
        text = (files("polyp_monai.integrations.label") / "cvat" / name).read_text(encoding="utf-8")
        write_text(folder / name, text.replace("SERVER_URL", json.dumps(f"http://{host}:{port}")))
    deploy = f"nuctl deploy --project-name cvat --platform local --path {folder}"
    print(f"Deploy them with:\n{deploy}\n{deploy} --file {folder / 'interactor.yaml'}")
    return 0
