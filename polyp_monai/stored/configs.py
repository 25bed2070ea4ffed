"""Reading a bundle's configs, and writing a whole bundle."""

import json
import shutil
from pathlib import Path
from typing import Any

import yaml

from polyp_monai.media.files import atomic, write_text
from polyp_monai.resources import BUNDLE
from polyp_monai.stored.spec import ModelSpec, is_plain

FORMAT = 2
FORMAT_KEY = "polyp_monai_format"
_SAME_IN_EVERY_BUNDLE = ("evaluate.yaml", "logging.conf", "inference.json", "train.json")


def read_config(root: Path, name: str) -> dict[str, Any]:
    return yaml.safe_load((root / "configs" / name).read_bytes())


def read_metadata(root: Path) -> dict[str, Any]:
    return json.loads((root / "configs" / "metadata.json").read_bytes())


def plain_entries(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if is_plain(value)}


def write_configs(
    root: Path, spec: ModelSpec, metadata: dict[str, Any], training: dict[str, Any], inference: dict[str, Any]
) -> None:
    """Write `root/configs` for the model that `spec` describes. `inference.yaml` goes last: it makes a bundle of it."""
    for name in _SAME_IN_EVERY_BUNDLE:
        copy_file(BUNDLE / "configs" / name, root / "configs" / name)
    for tensors in metadata["network_data_format"].values():
        for tensor in tensors.values():
            tensor["spatial_shape"] = [spec.image_size, spec.image_size]
    write_text(root / "configs" / "metadata.json", json.dumps(metadata | {FORMAT_KEY: FORMAT}, indent=2) + "\n")
    inference = inference | spec.as_config() | {"weights": "model.pt"}
    for name, config in (("train.yaml", training), ("inference.yaml", inference)):
        write_text(root / "configs" / name, yaml.safe_dump(config, sort_keys=False, width=120))


def copy_file(source: Path, target: Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(source, partial)
