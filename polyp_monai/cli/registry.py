"""The commands for MLflow's registry."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyp_monai.cli.shared import Commands, add_command
from polyp_monai.errors import PolypError, UsageError


def add_commands(commands: Commands) -> None:
    registering = add_command(commands, register, "add a model to the MLflow registry at MLFLOW_TRACKING_URI")
    registering.add_argument("bundle", metavar="BUNDLE", help="a bundle folder or a shipped model's name")
    promoting = add_command(commands, promote, "point an alias at a registered version")
    promoting.add_argument("version", metavar="VERSION")
    for registry in (registering, promoting):
        registry.add_argument("--name", required=True)
        registry.add_argument("--alias", required=registry is promoting)
        gate = "move the alias only if the model is no worse than its holder on this data"
        registry.add_argument("--gate", nargs="+", default=[], type=Path, metavar="DATA", help=gate)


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
