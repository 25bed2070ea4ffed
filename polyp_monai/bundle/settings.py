"""Whether a config's settings make sense. MONAI itself accepts any override silently."""

import difflib
import json
import re
from typing import Any

from polyp_monai.bundle.running import RunningConfig
from polyp_monai.errors import UsageError
from polyp_monai.resources import BUNDLE
from polyp_monai.stored.configs import plain_entries, read_config
from polyp_monai.stored.spec import is_plain

TRACKING_IDS = ("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0")
"""What MONAI's own `--tracking mlflow` adds."""
_CONFIG_OF_RUN = {"training": "train.yaml", "inference": "inference.yaml", "evaluating": "evaluate.yaml"}
_WHOLE_FROM = {
    "epochs": 1,
    "batch_size": 1,
    "val_interval": 1,
    "tiles": 1,
    "image_size": 32,
    "workers": 0,
    "seed": 0,
    "frozen_layers": 0,
    "frames_per_group": 1,
    "polyp_free_repeats": 1,
}
_FRACTIONS = ("detection_threshold", "val_fraction", "polyp_free_share", "transplants", "close_ups", "average_decay")
_KINDS_OF_OPTIONAL = {"presence": True, "field_of_view": True, "cache_gigabytes": 1.0, "fold": [2, 5]}
"""A value of the right kind for the settings whose default is null."""
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
_TEXT_SETTINGS = ("dataset_dir", "val_dir", "output_dir", "init_from", "model", "experiment")


def is_referenced(key: str, config: dict[str, Any]) -> bool:
    text = json.dumps(config).replace("::", "#")
    return bool(re.search(rf"[@%]{re.escape(key)}\b", text))


def require(**values: Any) -> None:
    """Refuse to run without these. Components accept their absence, since `check_properties` builds them all."""
    for name, value in values.items():
        if not value:
            raise UsageError(f"Give --{name}")


def check_config(running: RunningConfig) -> None:
    """Refuse an id that nothing uses, and a value of the wrong kind. Read `true` and `1E-4` as they are meant."""
    config = running.entries()
    # Configs are often laid over each other, and evaluate.yaml takes the model's entries of inference.yaml.
    names = [name for run_id, name in _CONFIG_OF_RUN.items() if run_id in config]
    known: dict[str, Any] = read_config(BUNDLE, "inference.yaml") if "evaluating" in config else {}
    for name in names:
        known |= read_config(BUNDLE, name)
    workflow = running.workflow
    own_ids = (workflow.init_id, workflow.run_id, workflow.final_id) if workflow else ()
    for key in config:
        if key not in (*TRACKING_IDS, *own_ids):
            _require_known(key, key, known, config)
    for section in ("train", "validate"):
        for key in config.get(section, ()):
            _require_known(key, f"{section}#{key}", known.get(section, {}), config)
    for key, default in plain_entries(known).items():
        if key in config and key not in _TEXT_SETTINGS and key != "save_execute_config" and is_plain(config[key]):
            meant = _as_meant(config[key])
            if not (meant is None and (default is None or "evaluating" in config)):
                _require_fitting(key, meant, _KINDS_OF_OPTIONAL.get(key, default))
            if meant != config[key]:
                running.change(key, meant)


def _require_known(key: str, full_id: str, known: dict[str, Any], config: dict[str, Any]) -> None:
    if key not in known and not is_referenced(full_id, config):
        close = difflib.get_close_matches(key, known, n=1)
        raise UsageError(f"Unknown setting {full_id!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def _as_meant(value: Any) -> Any:
    """MONAI's command line reads `false` as text, and YAML does the same with `5E-4`."""
    if isinstance(value, dict):
        return {key: _as_meant(one) for key, one in value.items()}
    if not isinstance(value, str):
        return value
    if _EXPONENT.fullmatch(value):
        return float(value)
    return {"true": True, "false": False, "null": None}.get(value.lower(), value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _require_fitting(key: str, value: Any, example: Any) -> None:
    if key in _WHOLE_FROM:
        wanted = f"a whole number from {_WHOLE_FROM[key]}"
        fits = _is_number(value) and isinstance(value, int) and value >= _WHOLE_FROM[key]
    elif key == "threshold":
        wanted = "above 0 and below 1"
        fits = _is_number(value) and 0 < value < 1
    elif key in _FRACTIONS:
        wanted = "at least 0 and below 1"
        fits = _is_number(value) and 0 <= value < 1
    elif isinstance(example, bool):
        wanted = "true or false"
        fits = isinstance(value, bool) or key == "pretrained"
    elif _is_number(example):
        wanted = "a number that is not negative"
        fits = _is_number(value) and value >= 0
    elif isinstance(example, list) and example:
        wanted = f"a list of positive numbers, such as {example}"
        fits = isinstance(value, list) and bool(value) and all(_is_number(one) and one > 0 for one in value)
    else:
        return
    if not fits:
        raise UsageError(f"{key} must be {wanted}, not {value!r}")
