"""The command for MONAI Label."""

import json
from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import (
    MODEL_HELP,
    Commands,
    add_command,
)
from polyp_monai.cli.side import become, install_environment
from polyp_monai.errors import UsageError
from polyp_monai.integrations.environments import LABEL


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, label, "annotate with the model's help in MONAI Label")
    parser.add_argument("studies", nargs="?", type=Path, metavar="STUDIES", help="a folder of stills")
    parser.add_argument("--install", action="store_true", help="create MONAI Label's environment, and stop")
    parser.add_argument("--model", default="accurate", help=MODEL_HELP)
    parser.add_argument("--runs", type=Path, metavar="DIR", help="where fine-tunes go; by default STUDIES/runs")
    parser.add_argument("--host", default="127.0.0.1", help="the server has no login, so think before changing this")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--allow-origin", action="append", default=[], metavar="URL", help="let this web page in")


def label(arguments: Namespace) -> int:
    if arguments.install:
        return install_environment(LABEL)
    if not arguments.studies or not arguments.studies.is_dir():
        raise UsageError(f"STUDIES must be a folder of images, not {arguments.studies}")
    studies = arguments.studies.resolve()
    settings = {
        "studies": str(studies),
        "model": arguments.model,
        "runs": str((arguments.runs or studies / "runs").resolve()),
        "host": arguments.host,
        "port": arguments.port,
        "origins": [origin.rstrip("/") for origin in arguments.allow_origin],
    }
    become(LABEL.python(), "polyp_monai.integrations.label.server", json.dumps(settings))
