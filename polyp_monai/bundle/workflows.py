"""Running the bundle's training from Python."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigWorkflow

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.resources import BUNDLE, SHIPPED, find_recipe
from polyp_monai.stored.remote import is_uri


def train(data: str | Path, output: str | Path, recipes: Sequence[str | Path] = (), **settings: Any) -> Path:
    """Run `train.yaml`, and return the bundle that it wrote.

    Args:
        recipes: built-in recipes' names or YAML files, each laid over the last.
            With `init_from`, the default is `finetune`.
        settings: any of `train.yaml`'s settings; they override the recipes'.
    """
    with user_errors():
        workflow = training_workflow(data, output, recipes, settings)
        workflow.run()
        workflow.finalize()
    return Path(output) / "bundle"


def training_workflow(
    data: str | Path, output: str | Path, recipes: Sequence[str | Path], settings: dict[str, Any]
) -> ConfigWorkflow:
    """`train.yaml`, ready to run."""
    if not recipes and settings.get("init_from"):
        recipes = ["finetune"]
    configs = [str(path) for path in (BUNDLE / "configs" / "train.yaml", *map(find_recipe, recipes))]
    settings = settings | {"dataset_dir": data, "output_dir": output}
    # MONAI reads $, @, % and # in a text as its own syntax, and leaves a Path alone.
    paths = ["dataset_dir", "output_dir", "val_dir"]
    if str(settings.get("pretrained")).lower() not in ("true", "false"):
        paths.append("pretrained")
    if settings.get("init_from") not in SHIPPED and not is_uri(settings.get("init_from", "")):
        paths.append("init_from")
    settings |= {key: Path(settings[key]).absolute() for key in paths if settings.get(key)}
    # MONAI would announce its logging file, and warn that the recipes lie outside the bundle.
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)
    try:
        workflow = ConfigWorkflow(configs, logging_file=False, **settings)
    except (yaml.YAMLError, AttributeError, KeyError, ValueError) as error:
        raise UsageError(f"A recipe must be YAML lines of NAME: VALUE, and a setting must exist ({error})") from error
    workflow.initialize()
    return workflow


@contextmanager
def user_errors() -> Iterator[None]:
    """MONAI wraps what a component raises in several errors of its own. Raise what the user can fix as it is."""
    try:
        yield
    except RuntimeError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, PolypError | OSError):
            cause = cause.__cause__
        if cause:
            raise cause from None
        raise
