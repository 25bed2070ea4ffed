"""Writing a trained model as a self-contained bundle."""

from pathlib import Path
from typing import Any

from torch import Tensor

from polyp_monai import __version__
from polyp_monai.media.files import write_text
from polyp_monai.resources import BUNDLE
from polyp_monai.stored.configs import copy_file, read_config, read_metadata, write_configs
from polyp_monai.stored.hashes import write_hashes
from polyp_monai.stored.privacy import without_paths
from polyp_monai.stored.spec import ModelSpec
from polyp_monai.stored.tensors import write_tensors
from polyp_monai.training.description import RunDescription, versions

_CARD = """\
# Polyp segmentation: {title}

Trained with polyp-monai {version}. Research software, not a medical device.
The terms of the training data and of the starting weights apply to these weights.

| Training | |
|---|---|
{rows}

    polyp-monai predict IMAGES -o OUT --model THIS_FOLDER

`configs/train.yaml` is the config that ran, without its paths.
"""


def write_bundle(root: Path, run: RunDescription, weights: dict[str, Tensor], summary: dict[str, Any]) -> None:
    """Nothing in the bundle names an image or a path. `summary` has the figures for its metadata and model card."""
    write_tensors(root / "models" / "model.pt", weights)
    inherited = run.start.training_hashes if run.start else ()
    write_hashes(root, [*inherited, *(entry.image_hash for entry in run.data.train)])
    copy_file(BUNDLE / "LICENSE", root / "LICENSE")
    rows = "\n".join(f"| {key} | {value} |" for key, value in summary.items())
    write_text(root / "docs" / "README.md", _CARD.format(title=run.spec.title, version=__version__, rows=rows))
    inference = read_config(BUNDLE, "inference.yaml")
    write_configs(root, run.spec, _metadata(run.spec, summary), without_paths(run.config), inference)


def _metadata(spec: ModelSpec, summary: dict[str, Any]) -> dict[str, Any]:
    installed = versions()
    return read_metadata(BUNDLE) | {
        "version": "1.0.0",
        "changelog": {"1.0.0": f"Trained with polyp-monai {__version__}"},
        "description": f"{spec.title}. Research use only.",
        "data_source": f"The user's data, fingerprint {summary['data_fingerprint']}",
        "monai_version": installed.pop("monai"),
        "pytorch_version": installed.pop("torch"),
        "numpy_version": installed.pop("numpy"),
        "required_packages_version": installed,
        "eval_metrics": {key: value for key, value in summary.items() if key.startswith("val_")},
        "training": summary,
    }
