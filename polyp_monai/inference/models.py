"""Opening a stored model. Its configs are read as data, so opening a bundle runs none of its code."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import nn

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.resources import BUNDLE, SHIPPED
from polyp_monai.stored.configs import FORMAT, FORMAT_KEY, copy_file, read_config, read_metadata, write_configs
from polyp_monai.stored.hashes import read_hashes, shorten, write_hashes
from polyp_monai.stored.migration import inherited_hashes, upgrade_config
from polyp_monai.stored.privacy import without_paths
from polyp_monai.stored.remote import download_bundle, is_uri
from polyp_monai.stored.spec import ModelSpec
from polyp_monai.stored.tensors import load_weights

_DIGESTED = ("architecture", "network_args", "image_size", "threshold", "field_of_view")
"""Result folders and Label's fine-tunes are found by the digest, so these never change."""


@dataclass(frozen=True)
class StoredModel:
    """A model on disk."""

    name: str
    spec: ModelSpec
    weights: Path
    config: dict[str, Any] = field(repr=False)
    """Its `inference.yaml`."""
    format: int = FORMAT

    @property
    def root(self) -> Path:
        return self.weights.parents[1]

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, the network, its working size, its threshold and its field of view."""
        try:
            with self.weights.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise PolypError(f"Cannot load the weights {self.weights}: {error.strerror}") from error
        described = {name: getattr(self.spec, name) for name in _DIGESTED}
        digest.update(json.dumps(described, sort_keys=True).encode())
        return digest.hexdigest()

    @cached_property
    def training_hashes(self) -> frozenset[str]:
        return inherited_hashes(self.root) if self.format == 1 else read_hashes(self.root)

    def trained_on(self, image_hash: str) -> bool:
        """Whether this model, or one that it started from, trained on the image with this `CheckedSample` hash."""
        return shorten(image_hash) in self.training_hashes

    @classmethod
    def find(cls, model: str | Path) -> "StoredModel":
        """`model` is a shipped model's name, a bundle folder, a run folder that holds one, or an MLflow URI."""
        if is_uri(model):
            return cls._read(str(model), download_bundle(str(model)), ("inference.yaml",))
        if model in SHIPPED:
            return cls._read(str(model), BUNDLE, SHIPPED[str(model)])
        for root in (Path(model), Path(model) / "bundle"):
            if (root / "configs" / "inference.yaml").is_file():
                return cls._read(Path(model).resolve().name, root, ("inference.yaml",))
        raise UsageError(f"{model} is not a bundle folder, an MLflow URI or a shipped model ({', '.join(SHIPPED)})")

    @classmethod
    def _read(cls, name: str, root: Path, config_names: tuple[str, ...]) -> "StoredModel":
        try:
            version = read_metadata(root)[FORMAT_KEY]
            if version <= FORMAT:
                config: dict[str, Any] = {}
                for config_name in config_names:
                    config |= read_config(root, config_name)
                return cls(name, ModelSpec.from_config(config), root / "models" / config["weights"], config, version)
        except UsageError as error:
            raise PolypError(f"{root / 'configs' / config_names[-1]}: {error}") from error
        except (OSError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise PolypError(f"{root} is not a whole polyp-monai bundle ({error!r})") from error
        raise PolypError(f"{root} has format {version} and this release reads up to {FORMAT}. Upgrade polyp-monai.")

    def load(self) -> nn.Module:
        """The network with its weights. Whatever its own outputs are, it gives (B, 1, H, W) logits."""
        from polyp_monai.networks.outputs import polyp_logits  # a cached back end needs neither this nor timm

        network = self.spec.build()
        load_weights(network, self.weights)
        if self.spec.is_own:
            return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.register_forward_hook(lambda _network, _inputs, output: polyp_logits(output))
        return network

    def copy_to(self, root: Path, **changes: Any) -> None:
        """Write this model alone as a bundle of the current format, with `changes` to its spec."""
        if (root / "configs").exists() or (root / "models").exists():
            raise PolypError(f"{root} already holds a bundle. Choose another folder.")
        spec = replace(self.spec, **changes)
        for name in ("LICENSE", "docs/README.md"):
            if (self.root / name).exists():
                copy_file(self.root / name, root / name)
        copy_file(self.weights, root / "models" / "model.pt")
        write_hashes(root, self.training_hashes)
        training, inference = read_config(self.root, "train.yaml"), self.config
        if self.format == 1:
            training = upgrade_config("train.yaml", training)
            inference = upgrade_config("inference.yaml", inference)
        write_configs(root, spec, read_metadata(self.root), without_paths(training), inference)
