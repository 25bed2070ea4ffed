"""Opening a stored model. Its configs are read as data, so opening a bundle runs none of its code."""

import atexit
import hashlib
import json
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import yaml

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.resources import BUNDLE

if TYPE_CHECKING:
    from polyp_monai.networks import PolypNetwork

FORMAT = 1
FORMAT_KEY = "polyp_monai_format"
SHIPPED = {"accurate": ("inference.yaml",), "realtime": ("inference.yaml", "realtime.yaml")}
"""Each shipped model's configs in the built-in bundle; later ones override earlier ones."""
_BUNDLE_FILES = (
    "LICENSE",
    "docs/README.md",
    *(f"configs/{name}" for name in ("metadata.json", "logging.conf", "train.yaml", "evaluate.yaml")),
)


@dataclass(frozen=True)
class ModelSpec:
    """All that inference needs besides the weights."""

    architecture: str
    network_args: dict[str, Any]
    """The network's constructor arguments, with `encoder` and without `pretrained`."""
    image_size: int
    threshold: float
    field_of_view: bool

    def build(self, pretrained: bool | str = False) -> "PolypNetwork":
        from polyp_monai.networks import NETWORKS  # timm takes seconds to import, and a cached back end needs none

        if self.architecture not in NETWORKS:
            raise UsageError(f"architecture must be {' or '.join(NETWORKS)}, not {self.architecture!r}")
        try:
            return NETWORKS[self.architecture](pretrained=pretrained, **self.network_args)
        except TypeError as error:
            raise UsageError(f"Wrong network_args: {error}") from error

    def as_config(self) -> dict[str, Any]:
        """The entries of `inference.yaml` that describe this model."""
        network = {"_target_": f"polyp_monai.networks.{self.architecture}", "pretrained": False, **self.network_args}
        return {
            "network_def": network,
            "image_size": self.image_size,
            "threshold": self.threshold,
            "field_of_view": self.field_of_view,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ModelSpec":
        arguments = {key: value for key, value in config["network_def"].items() if key != "pretrained"}
        architecture = arguments.pop("_target_").rpartition(".")[2]
        return cls(architecture, arguments, config["image_size"], config["threshold"], config["field_of_view"])


@dataclass(frozen=True)
class StoredModel:
    """A model on disk."""

    name: str
    spec: ModelSpec
    weights: Path
    config: dict[str, Any] = field(repr=False)
    """Its `inference.yaml`."""

    @property
    def root(self) -> Path:
        return self.weights.parents[1]

    @cached_property
    def digest(self) -> str:
        """A hash of the weights and the spec."""
        try:
            with self.weights.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise PolypError(f"Cannot load the weights {self.weights}: {error.strerror}") from error
        digest.update(json.dumps(asdict(self.spec), sort_keys=True).encode())
        return digest.hexdigest()

    @classmethod
    def find(cls, model: str | Path) -> "StoredModel":
        """`model` is a shipped model's name, a bundle folder, a run folder that holds one, or an MLflow URI."""
        if is_uri(model):
            return cls._read(str(model), _download(str(model)), ("inference.yaml",))
        if model in SHIPPED:
            return cls._read(str(model), BUNDLE, SHIPPED[str(model)])
        for root in (Path(model), Path(model) / "bundle"):
            if (root / "configs" / "inference.yaml").is_file():
                return cls._read(Path(model).resolve().name, root, ("inference.yaml",))
        raise UsageError(f"{model} is not a bundle folder, an MLflow URI or a shipped model ({', '.join(SHIPPED)})")

    @classmethod
    def _read(cls, name: str, root: Path, config_names: tuple[str, ...]) -> "StoredModel":
        try:
            version = json.loads((root / "configs" / "metadata.json").read_text(encoding="utf-8-sig"))[FORMAT_KEY]
            config: dict[str, Any] = {}
            for config_name in config_names:
                config |= yaml.safe_load((root / "configs" / config_name).read_bytes())
            if version <= FORMAT:
                return cls(name, ModelSpec.from_config(config), root / "models" / config["weights"], config)
        except (OSError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise PolypError(f"{root} is not a whole polyp-monai bundle ({error!r})") from error
        raise PolypError(f"{root} has format {version} and this release reads up to {FORMAT}. Upgrade polyp-monai.")

    def load(self) -> "PolypNetwork":
        return load_weights(self.spec.build(), self.weights)

    def copy_to(self, root: Path) -> None:
        """Write this model alone as a bundle. Whatever else lies in its folder stays behind."""
        for folder in ("configs", "docs", "models"):
            (root / folder).mkdir(parents=True)
        for name in _BUNDLE_FILES:
            if (self.root / name).exists():
                shutil.copyfile(self.root / name, root / name)
        shutil.copyfile(self.weights, root / "models" / "model.pt")
        config = yaml.safe_dump(self.config | {"weights": "model.pt"}, sort_keys=False)
        (root / "configs" / "inference.yaml").write_text(config, encoding="utf-8")


def is_uri(model: str | Path) -> bool:
    return str(model).startswith(("models:/", "runs:/"))


def locate(model: str | Path) -> str:
    """`model` in a form that means the same from any folder."""
    return str(model) if model in SHIPPED or is_uri(model) else str(Path(model).absolute())


def _download(uri: str) -> Path:
    """The bundle within a logged model. It is fetched anew each time, because an alias can move."""
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    folder = tempfile.mkdtemp(prefix="polyp-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        return Path(download_artifacts(uri, dst_path=folder)) / "artifacts" / "bundle"
    except MlflowException as error:
        raise PolypError(f"Cannot fetch {uri}; is MLFLOW_TRACKING_URI set? {error.message}") from error


def load_weights(network: "PolypNetwork", path: str | Path) -> "PolypNetwork":
    """Load a `model.pt` strictly."""
    try:
        network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # a damaged archive fails in zipfile, pickle or torch
        raise PolypError(f"Cannot load the weights {path}: {str(error)[:300]}") from error
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
