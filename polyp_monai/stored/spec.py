"""A model's description: its network, working size and operating point."""

import inspect
import json
import pydoc
import re
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from torch import nn

from polyp_monai.errors import UsageError

OWN_NETWORKS = ("MSIRANet", "CFAPVT")
MAX_TILES = 8
SPEC_IDS = ("network_def", "image_size", "threshold", "detection_threshold", "field_of_view", "tiles")
"""The entries of `inference.yaml` that describe a model."""
_OWN_PACKAGE = "polyp_monai.networks."
_TRUSTED_PACKAGES = (_OWN_PACKAGE, "monai.networks.")
_MONAI_DIRECTIVES = ("_target_", "_desc_", "_requires_", "_disabled_", "_mode_")


@dataclass(frozen=True)
class ModelSpec:
    """All that inference needs besides the weights.

    Attributes:
        architecture: `MSIRANet`, `CFAPVT`, or the `_target_` of any other network.
        network_args: its constructor's arguments, without `pretrained`.
        threshold: the probability above which a pixel is polyp.
        detection_threshold: a region counts only if its highest probability exceeds this.
        tiles: above 1, also look at this many times the working size.
    """

    architecture: str
    network_args: dict[str, Any]
    image_size: int
    threshold: float
    field_of_view: bool
    detection_threshold: float = 0.0
    tiles: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, Real) and 0 < self.threshold < 1):
            raise UsageError(f"threshold must lie between 0 and 1, not {self.threshold!r}")
        if not (isinstance(self.detection_threshold, Real) and 0 <= self.detection_threshold < 1):
            raise UsageError(f"detection_threshold must be at least 0 and below 1, not {self.detection_threshold!r}")
        if self.tiles not in range(1, MAX_TILES + 1):
            raise UsageError(f"tiles must be from 1 to {MAX_TILES}, not {self.tiles!r}")
        if not isinstance(self.image_size, int):
            raise UsageError(f"image_size must be a whole number, not {self.image_size!r}")
        if not isinstance(self.field_of_view, bool):
            raise UsageError(f"field_of_view must be true or false, not {self.field_of_view!r}")

    @property
    def is_own(self) -> bool:
        return self.architecture in OWN_NETWORKS

    @property
    def has_prompts(self) -> bool:
        return self.is_own and bool(self.network_args.get("prompts"))

    @property
    def has_second_look(self) -> bool:
        return self.is_own and bool(self.network_args.get("second_look"))

    @property
    def title(self) -> str:
        if "encoder" in self.network_args and self.is_own:
            return f"{self.architecture} on {self.network_args['encoder']}"
        return self.architecture.rpartition(".")[2]

    def without(self, argument: str) -> "ModelSpec":
        """The same, with this argument of the network left at its default."""
        return replace(self, network_args={key: value for key, value in self.network_args.items() if key != argument})

    def network_class(self) -> type[nn.Module] | None:
        """The network's class, if it is one of this package or of `monai.networks`. Nothing else is imported."""
        if self.is_own:
            paths = [_OWN_PACKAGE + self.architecture]
        elif "." not in self.architecture:
            paths = [f"monai.networks.{part}.{self.architecture}" for part in ("nets", "blocks", "layers")]
        else:
            paths = [self.architecture] if self.architecture.startswith(_TRUSTED_PACKAGES) else []
        for path in paths:
            found = pydoc.locate(path)
            is_network = isinstance(found, type) and issubclass(found, nn.Module)
            if is_network and found.__module__.startswith(_TRUSTED_PACKAGES):
                return found  # type: ignore[return-value]
        return None

    def build(self, pretrained: bool | str | Path = False) -> nn.Module:
        """A new network. It downloads nothing unless `pretrained` says so."""
        kind = self.network_class()
        if kind is None:
            raise UsageError(
                f"{self.architecture!r} is not a network of polyp_monai.networks or monai.networks, and no other "
                "code is run from a bundle. Run the bundle with `python -m monai.bundle` if you trust it."
            )
        if not is_plain(self.network_args):
            raise UsageError("The arguments of network_def must be plain values: no reference or expression is read")
        arguments = dict(self.network_args)
        if "pretrained" in inspect.signature(kind).parameters:
            arguments["pretrained"] = pretrained
        try:
            return kind(**arguments)
        except TypeError as error:
            raise UsageError(f"Wrong arguments for {self.architecture}: {error}") from error

    def as_config(self) -> dict[str, Any]:
        """The values of `SPEC_IDS`."""
        network: dict[str, Any] = {"_target_": _OWN_PACKAGE + self.architecture if self.is_own else self.architecture}
        kind = None if self.is_own else self.network_class()
        if self.is_own or (kind and "pretrained" in inspect.signature(kind).parameters):
            network["pretrained"] = False
        return {"network_def": network | self.network_args} | {name: getattr(self, name) for name in SPEC_IDS[1:]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ModelSpec":
        architecture, arguments = read_network_def(config["network_def"])
        return cls(architecture, arguments, **{name: config[name] for name in SPEC_IDS[1:] if name in config})


def is_plain(value: Any) -> bool:
    """Whether a config's entry holds no component, reference, macro or expression."""
    return not re.search(r'"(_target_"|[$@%])', json.dumps(value, default=str))


def read_network_def(network_def: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A component's `architecture` and `network_args`."""
    target = str(network_def["_target_"])
    name = target.rpartition(".")[2]
    architecture = name if name in OWN_NETWORKS and target.startswith(_OWN_PACKAGE) else target
    arguments = {key: value for key, value in network_def.items() if key not in (*_MONAI_DIRECTIVES, "pretrained")}
    return architecture, arguments
