"""The command for MONAI Deploy."""

import os
from argparse import Namespace

from polyp_monai.cli.shared import MODEL_HELP, Commands, add_command
from polyp_monai.cli.side import become, install_environment
from polyp_monai.integrations.environments import DEPLOY

_HOLOSCAN_STACK = 32 * 1024 * 1024


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, deploy, "run the MONAI Deploy application on a DICOM study")
    parser.add_argument("--install", action="store_true", help="create the App SDK's environment, and stop")
    parser.add_argument("-i", "--input", metavar="DICOM_DIR", help="or set HOLOSCAN_INPUT_PATH")
    parser.add_argument("-o", "--output", metavar="OUT", help="or set HOLOSCAN_OUTPUT_PATH")
    parser.add_argument("-m", "--model", help=f"{MODEL_HELP}; or set HOLOSCAN_MODEL_PATH")


def deploy(arguments: Namespace) -> int:
    if arguments.install:
        return install_environment(DEPLOY)
    python = DEPLOY.python()

    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _HOLOSCAN_STACK:  # threads take their stack size from the limit at the start of a process
        resource.setrlimit(resource.RLIMIT_STACK, (_HOLOSCAN_STACK if hard < 0 else min(_HOLOSCAN_STACK, hard), hard))
    for name in ("input", "output", "model"):
        if value := getattr(arguments, name):
            os.environ[f"HOLOSCAN_{name.upper()}_PATH"] = value
    os.environ.setdefault("HOLOSCAN_LOG_LEVEL", "WARN")
    become(python, "polyp_monai.integrations.deploy", "--log-level", "WARN")
