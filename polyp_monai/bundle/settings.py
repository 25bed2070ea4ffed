"""What a config can learn about itself: where it lies, its settings, and whether they make sense.

MONAI hands a config's expressions nothing but the ids they name, and accepts any override silently. So these
functions look up the workflow that is evaluating them.
"""

import difflib
import inspect
import json
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from monai.bundle import ConfigParser, ConfigWorkflow

from polyp_monai.errors import UsageError
from polyp_monai.resources import BUNDLE

Caller = TypeVar("Caller")

# Ids that MONAI's own `--tracking mlflow` adds.
_ADDED_BY_MONAI = {"_meta_", "tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0"}
_CONFIGS = {"training": "train.yaml", "inference": "inference.yaml"}
_WHOLE_FROM = {"epochs": 1, "batch_size": 1, "val_interval": 1, "tiles": 1, "image_size": 32, "workers": 0, "seed": 0}
_FRACTIONS = ("threshold", "val_fraction", "polyp_free_share", "transplants", "close_ups", "average_decay")


def _caller(kind: type[Caller]) -> Caller | None:
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _config() -> dict[str, Any]:
    parser = _caller(ConfigParser)
    if parser is None:
        raise RuntimeError("This function must be called from a bundle's config")
    return parser.get()


def root() -> str:
    """The bundle that the first config file lies in. Outside a workflow, the current folder, as in MONAI."""
    workflow = _caller(ConfigWorkflow)
    return str(workflow.config_root_path.resolve().parent if workflow else Path.cwd())


def _defaults(*names: str) -> dict[str, Any]:
    return {
        key: value for name in names for key, value in yaml.safe_load((BUNDLE / "configs" / name).read_bytes()).items()
    }


def _is_setting(value: Any) -> bool:
    return not re.search(r'"(_target_"|[$@%])', json.dumps(value, default=str))


def settings() -> dict[str, Any]:
    """The values that the training config's plain entries have in this run."""
    config = _config()
    names = [key for key, value in _defaults("train.yaml").items() if _is_setting(value)]
    return json.loads(json.dumps({name: config[name] for name in names if name in config}, default=str))


def require(**values: Any) -> None:
    """Refuse to run without these. Components accept their absence, since `check_properties` builds them all."""
    for name, value in values.items():
        if not value:
            raise UsageError(f"Give --{name}")


def check_settings(workflow: str) -> None:
    """Refuse an id that nothing uses, and a value of the wrong kind. Read `true` and `false` as they are meant.

    Args:
        workflow: `train`, `evaluate` or `inference`.
    """
    config = _config()
    defaults = _defaults(f"{workflow}.yaml")
    text = json.dumps(config, default=str)
    # MONAI's habit is to lay evaluate.yaml over another config, whose ids then go unused.
    layered = _defaults(*(name for run_id, name in _CONFIGS.items() if run_id in config))
    for key, value in config.items():
        if key in defaults:
            if _is_setting(defaults[key]) and _is_setting(value):
                config[key] = _checked(key, _as_meant(value), defaults[key])
        elif key not in {*_ADDED_BY_MONAI, *layered} and not re.search(rf"[@%]{re.escape(key)}\b", text):
            close = difflib.get_close_matches(key, defaults, n=1)
            raise UsageError(f"Unknown setting {key!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def _as_meant(value: Any) -> Any:
    """MONAI's command line reads `false` as text, and YAML does the same with `1e-4`."""
    if isinstance(value, dict):
        return {key: _as_meant(one) for key, one in value.items()}
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\d+(\.\d*)?e-\d+", value):
        return float(value)
    return {"true": True, "false": False, "null": None}.get(value.lower(), value)


def _checked(key: str, value: Any, default: Any) -> Any:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if value is None and default is None:
        return value
    if key in _WHOLE_FROM:
        fits, wanted = (
            number and isinstance(value, int) and value >= _WHOLE_FROM[key],
            f"a whole number from {_WHOLE_FROM[key]}",
        )
    elif key in _FRACTIONS:
        fits, wanted = number and 0 <= value < 1, "at least 0 and below 1"
    elif isinstance(default, bool):
        fits, wanted = isinstance(value, bool) or key == "pretrained", "true or false"
    elif isinstance(default, int | float):
        fits, wanted = number and value >= 0, "a number that is not negative"
    elif isinstance(default, list):
        fits = (
            isinstance(value, list | tuple)
            and bool(value)
            and all(isinstance(one, int | float) and one > 0 for one in value)
        )
        wanted = f"a list of positive numbers, such as {default}"
    else:
        return value
    if not fits:
        raise UsageError(f"{key} must be {wanted}, not {value!r}")
    return value
