"""Reading from the running `train.yaml` what it really trains."""

from typing import Any

from monai.data import Dataset

from polyp_monai.bundle.running import RunningConfig
from polyp_monai.bundle.settings import TRACKING_IDS, is_referenced
from polyp_monai.data.training_data import TrainingData
from polyp_monai.errors import UsageError
from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import BUNDLE
from polyp_monai.stored.configs import plain_entries, read_config
from polyp_monai.stored.spec import ModelSpec
from polyp_monai.training.description import RunDescription

_PARTS = ("network_def", "loss", "optimizer", "train#preprocessing", "validate#preprocessing", "validate#key_metric")


def own_network(running: RunningConfig) -> dict[str, Any] | None:
    """`network_def`, if the user has replaced it."""
    built_in = read_config(BUNDLE, "train.yaml")["network_def"]
    return None if running.entries()["network_def"] == built_in else running.component("network_def")


def describe_run(
    running: RunningConfig,
    spec: ModelSpec,
    start: StoredModel | None,
    data: TrainingData,
    train_dataset: Dataset,
    validation_dataset: Dataset,
) -> RunDescription:
    built_in = _with_one_separator(read_config(BUNDLE, "train.yaml"))
    config = _with_one_separator(running.entries())
    _drop_stock_tracking(config)
    data.adopt(train_dataset.data, validation_dataset.data)
    for section in ("train", "validate"):
        if isinstance(config[section]["dataset"], dict) and "data" in config[section]["dataset"]:
            config[section]["dataset"]["data"] = built_in[section]["dataset"]["data"]  # a list would name the files
    _require_plain_rgb(validation_dataset)
    settings = {}
    for key in plain_entries(built_in):
        if key in config and key not in TRACKING_IDS and is_referenced(key, config):
            settings[key] = config[key]
    parts = {key: _entry(config, key) for key in _PARTS if _entry(config, key) != _entry(built_in, key)}
    return RunDescription(spec, start, data, config, settings, parts)


def _entry(config: Any, full_id: str) -> Any:
    for key in full_id.split("#"):
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _with_one_separator(value: Any) -> Any:
    """MONAI rewrites `#` as `::` in every text, paths included. Only references are written back."""
    if isinstance(value, dict):
        return {key: _with_one_separator(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_with_one_separator(one) for one in value]
    return value.replace("::", "#") if isinstance(value, str) and value.startswith("@") else value


def _drop_stock_tracking(config: dict[str, Any]) -> None:
    """`--tracking mlflow` adds these again whenever it is given, and its address can hold a password."""
    for section in ("train", "validate"):
        handlers = config[section].get("handlers")
        if isinstance(handlers, list):
            handlers[:] = [one for one in handlers if not is_referenced("is_not_rank0", one)]
    for key in TRACKING_IDS:
        if key != "save_execute_config" and not is_referenced(key, config):
            config.pop(key, None)


def _require_plain_rgb(dataset: Dataset) -> None:
    """Prediction gives a network RGB in [0, 1], whatever transforms it was trained with."""
    if len(dataset):
        item = dataset[0]
        image = (item[0] if isinstance(item, list) else item)["image"]
        if image.min() < -0.01 or image.max() > 1.01:
            raise UsageError(
                "validate#preprocessing gives values outside [0, 1], and prediction never will. "
                "Leave the scaling of intensities to the network."
            )
