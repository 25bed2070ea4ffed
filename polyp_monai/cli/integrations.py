"""The commands for MLflow's registry, MONAI Label and MONAI Deploy."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.integrations.environments import DEPLOY, LABEL, SideEnvironment

_HOLOSCAN_STACK = 32 * 1024 * 1024


@contextmanager
def _registry_errors() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        raise PolypError(f"MLflow: {error.message}") from error


def register(arguments: Namespace) -> int:
    if arguments.gate and not arguments.alias:
        raise UsageError("--gate needs the --alias whose holder is the model to beat")

    from polyp_monai.evaluation.scoring import list_sets
    from polyp_monai.integrations.registry.register import register

    list_sets(arguments.gate)  # a mistyped path should not leave a version behind
    with _registry_errors():
        arguments.version = register(arguments.bundle, arguments.name)
    print(f"Registered models:/{arguments.name}/{arguments.version}")
    return promote(arguments) if arguments.alias else 0


def promote(arguments: Namespace) -> int:
    from polyp_monai.evaluation.tables import Table, figure
    from polyp_monai.integrations.registry.promotion import promote

    with _registry_errors():
        promotion = promote(arguments.name, arguments.version, arguments.alias, arguments.gate)
    rows = [
        [role, standing.version, figure(standing.dice), f"{standing.false_alarms:.1%}"]
        for role, standing in zip(("candidate", "holder"), promotion.standings, strict=False)
    ]
    if rows:
        print(Table("On the gate's data", ["", "version", "Dice", "false alarms"], rows))
    uri = f"models:/{arguments.name}@{arguments.alias}"
    print(f"{uri} is now version {arguments.version}" if promotion.moved else f"Refused: {uri} stays as it is")
    return int(not promotion.moved)


def label(arguments: Namespace) -> int:
    if arguments.install:
        return _install(LABEL)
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
    _become(LABEL.python(), "polyp_monai.integrations.label.server", json.dumps(settings))


def deploy(arguments: Namespace) -> int:
    if arguments.install:
        return _install(DEPLOY)
    python = DEPLOY.python()

    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _HOLOSCAN_STACK:  # threads take their stack size from the limit at the start of a process
        resource.setrlimit(resource.RLIMIT_STACK, (_HOLOSCAN_STACK if hard < 0 else min(_HOLOSCAN_STACK, hard), hard))
    for name in ("input", "output", "model"):
        if value := getattr(arguments, name):
            os.environ[f"HOLOSCAN_{name.upper()}_PATH"] = value
    os.environ.setdefault("HOLOSCAN_LOG_LEVEL", "WARN")
    _become(python, "polyp_monai.integrations.deploy", "--log-level", "WARN")


def _install(environment: SideEnvironment) -> int:
    environment.install()
    print(f"Installed in {environment.folder}")
    return 0


def _become(python: str, module: str, *words: str) -> NoReturn:
    """Replace this process, so that signals and the exit status are the module's own."""
    sys.stdout.flush()
    os.execv(python, [python, "-m", module, *words])
