"""What a run is: its model, settings, parts and data."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from polyp_monai import __version__
from polyp_monai.data.training_data import TrainingData
from polyp_monai.inference.models import StoredModel
from polyp_monai.stored.spec import ModelSpec


@dataclass(frozen=True)
class RunDescription:
    """Taken from the config that is running, with every overlay and override.

    Attributes:
        config: all of it. It may hold paths.
        settings: the plain entries that something reads.
        parts: the components that decide the weights and differ from the built-in ones, by id.
    """

    spec: ModelSpec
    start: StoredModel | None
    data: TrainingData
    config: dict[str, Any]
    settings: dict[str, Any]
    parts: dict[str, Any]

    def facts(self) -> dict[str, Any]:
        """For the model card, the metadata and MLflow. Nothing in it names an image."""
        return {
            "training_images": len(self.data.train),
            "validation_images": len(self.data.validation),
            "data_fingerprint": self.data.fingerprint,
        }


def versions() -> dict[str, str]:
    packages = ("torch", "monai", "timm", "numpy", "pytorch-ignite")
    return {"polyp-monai": __version__, **{name: version(name) for name in packages}}
