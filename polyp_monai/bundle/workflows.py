"""Running the bundle's training from Python."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigWorkflow

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.inference.models import locate
from polyp_monai.resources import BUNDLE, find_recipe


def train(data: str | Path, output: str | Path, recipes: Sequence[str | Path] = (), **settings: Any) -> Path:
    """Run `train.yaml`, and return the bundle that it wrote.

    Args:
        recipes: built-in recipes' names or YAML files, each laid over the last.
            With `init_from`, the default is `finetune`.
        settings: any of `train.yaml`'s settings; they override the recipes'.
    """
    recipes = recipes or (["finetune"] if settings.get("init_from") else [])
    configs = [str(path) for path in (BUNDLE / "configs" / "train.yaml", *map(find_recipe, recipes))]
    settings |= {"dataset_dir": data, "output_dir": output}
    # MONAI would run a relative path that starts with $ as code.
    for key in ("dataset_dir", "output_dir", "val_dir", "pretrained"):
        if settings.get(key) and (key != "pretrained" or str(settings[key]).lower() not in ("true", "false")):
            settings[key] = str(Path(settings[key]).absolute())
    if settings.get("init_from"):
        settings["init_from"] = locate(settings["init_from"])
    # MONAI would announce its logging file, and warn that the recipes lie outside the bundle.
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)
    try:
        workflow = ConfigWorkflow(configs, logging_file=False, **settings)
    except (yaml.YAMLError, AttributeError, KeyError, ValueError) as error:
        raise UsageError(f"A recipe must be YAML lines of NAME: VALUE, and a setting must exist ({error})") from error
    try:
        workflow.initialize()
        workflow.run()
        workflow.finalize()
    except RuntimeError as error:
        if cause := _user_error(error):
            raise cause from None
        raise
    return Path(output) / "bundle"


def _user_error(error: BaseException | None) -> PolypError | None:
    """MONAI wraps what a component raises in several errors of its own."""
    while error is not None and not isinstance(error, PolypError):
        error = error.__cause__
    return error
