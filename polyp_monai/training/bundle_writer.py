"""Writing a trained model as a self-contained bundle."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml

from polyp_monai import __version__
from polyp_monai.inference.models import ModelSpec
from polyp_monai.media.files import atomic, write_text
from polyp_monai.resources import BUNDLE

_CARD = """\
# Polyp segmentation: {architecture} on {encoder}

Trained with polyp-monai {version}. Research software, not a medical device.
The terms of the training data and of the starting weights apply to these weights.

| Training | |
|---|---|
{rows}

    polyp-monai predict IMAGES -o OUT --model THIS_FOLDER

`configs/train.yaml` holds the settings of the run.
"""


def versions() -> dict[str, str]:
    packages = ("torch", "monai", "timm", "numpy", "pytorch-ignite")
    return {"polyp-monai": __version__, **{name: version(name) for name in packages}}


def write_bundle(
    root: Path, spec: ModelSpec, weights: dict[str, torch.Tensor], settings: dict[str, Any], summary: dict[str, Any]
) -> None:
    """Write the built-in bundle's configs with this model's values. Nothing in it names an image.

    Args:
        settings: the run's values for `train.yaml`.
        summary: figures on the training, for the metadata and the model card.
    """
    with atomic(root / "models" / "model.pt", durable=True) as partial:
        torch.save(weights, partial)
    for name in ("LICENSE", "configs/evaluate.yaml", "configs/logging.conf"):
        with atomic(root / name) as partial:
            shutil.copyfile(BUNDLE / name, partial)
    rows = "\n".join(f"| {key} | {value} |" for key, value in summary.items())
    card = _CARD.format(
        architecture=spec.architecture, encoder=spec.network_args["encoder"], version=__version__, rows=rows
    )
    write_text(root / "docs" / "README.md", card)
    write_text(root / "configs" / "metadata.json", json.dumps(_metadata(spec, summary), indent=2) + "\n")
    for name, values in (("train.yaml", settings), ("inference.yaml", spec.as_config())):
        config = yaml.safe_load((BUNDLE / "configs" / name).read_bytes()) | values
        write_text(root / "configs" / name, yaml.safe_dump(config, sort_keys=False, width=120))


def _metadata(spec: ModelSpec, summary: dict[str, Any]) -> dict[str, Any]:
    metadata = json.loads((BUNDLE / "configs" / "metadata.json").read_bytes())
    installed = versions()
    for tensors in metadata["network_data_format"].values():
        for tensor in tensors.values():
            tensor["spatial_shape"] = [spec.image_size, spec.image_size]
    return metadata | {
        "version": "1.0.0",
        "changelog": {"1.0.0": f"Trained with polyp-monai {__version__}"},
        "description": f"{spec.architecture} on {spec.network_args['encoder']}. Research use only.",
        "data_source": f"The user's data, fingerprint {summary['data_fingerprint']}",
        "monai_version": installed.pop("monai"),
        "pytorch_version": installed.pop("torch"),
        "numpy_version": installed.pop("numpy"),
        "required_packages_version": installed,
        "eval_metrics": {key: value for key, value in summary.items() if key.startswith("val_")},
        "training": summary,
    }
