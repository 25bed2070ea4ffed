"""The commands for MLflow's registry."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyp_monai.cli.evaluation import fraction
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
        gate = "move the alias only if the model is shown to be no worse than its holder on this data"
        registry.add_argument("--gate", nargs="+", default=[], type=Path, metavar="DATA", help=gate)
        loss = "the loss in Dice that the gate's interval must rule out (default 0.03)"
        registry.add_argument("--dice-margin", type=fraction, metavar="LOSS", help=loss)
        loss = "the same for sensitivity and for false alarms (default 0.10)"
        registry.add_argument("--rate-margin", type=fraction, metavar="LOSS", help=loss)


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
    _stated_margins(arguments)

    from polyp_monai.evaluation.unseen import list_sets
    from polyp_monai.integrations.registry.register import register

    list_sets(arguments.gate)  # a mistyped path should not leave a version behind
    with _registry_errors():
        arguments.version = register(arguments.bundle, arguments.name)
    print(f"Registered models:/{arguments.name}/{arguments.version}")
    return promote(arguments) if arguments.alias else 0


def promote(arguments: Namespace) -> int:
    margins = _stated_margins(arguments)

    from polyp_monai.evaluation.gate import UNCLEAR, Margins
    from polyp_monai.evaluation.tables import gate_table
    from polyp_monai.integrations.registry.promotion import promote

    with _registry_errors():
        promotion = promote(arguments.name, arguments.version, arguments.alias, arguments.gate, Margins(**margins))
    if promotion.checks:
        print(gate_table(promotion.checks, f"version {promotion.holder}", f"version {arguments.version}"))
    for note in promotion.notes:
        print(f"Note: {note}")
    uri = f"models:/{arguments.name}@{arguments.alias}"
    if promotion.moved:
        print(f"{uri} is now version {arguments.version}")
        return 0
    print(f"Refused: {uri} stays as it is")
    if any(check.verdict == UNCLEAR for check in promotion.checks):
        print("Where the data is too small to tell, images of more patients narrow the interval.")
    return 1


def _stated_margins(arguments: Namespace) -> dict[str, float]:
    margins = {"dice": arguments.dice_margin, "rate": arguments.rate_margin}
    stated = {name: margin for name, margin in margins.items() if margin is not None}
    if stated and not arguments.gate:
        raise UsageError("A margin needs the --gate data that it applies to")
    return stated
