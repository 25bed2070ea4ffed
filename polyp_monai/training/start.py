"""The network that a run starts from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from polyp_monai.errors import UsageError
from polyp_monai.inference.models import ModelSpec, StoredModel
from polyp_monai.networks import PolypNetwork

_DEFAULT_SIZE = 256


def starting_model(init_from: str | None, output_dir: str | None) -> str | None:
    """`init_from`, or in a resumed run its own bundle: a shipped model or an alias may have changed since."""
    own = Path(str(output_dir))
    resumed = (own / "checkpoint.pt").exists() and (own / "bundle/configs/inference.yaml").exists()
    return str(own.absolute()) if init_from and resumed else init_from


def describe_model(
    init_from: str | None,
    architecture: str | None,
    encoder: str | None,
    network_args: dict[str, Any],
    presence: bool,
    image_size: int | None,
    threshold: float,
    field_of_view: bool,
) -> ModelSpec:
    """The model to train. One that starts from `init_from` keeps that model's network, and by default its size."""
    if not init_from:
        arguments = {"encoder": encoder or "pvt_v2_b2", "presence": presence, **network_args}
        return ModelSpec(architecture or "MSIRANet", arguments, image_size or _DEFAULT_SIZE, threshold, field_of_view)
    spec = StoredModel.find(init_from).spec
    has = {"architecture": spec.architecture, **spec.network_args}
    for key, value in {"architecture": architecture, "encoder": encoder, **network_args}.items():
        if value not in (None, has.get(key)):
            raise UsageError(f"{key} cannot be {value!r} when starting from {init_from}, which has {has.get(key)!r}")
    return replace(spec, image_size=image_size or spec.image_size, threshold=threshold, field_of_view=field_of_view)


def create_network(
    spec: ModelSpec, init_from: str | None, pretrained: bool | str, frozen_layers: int, seed: int
) -> PolypNetwork:
    torch.manual_seed(seed)
    network = StoredModel.find(init_from).load() if init_from else spec.build(pretrained)
    for layer in network.encoder.layers()[:frozen_layers]:
        for parameter in layer:
            parameter.requires_grad_(False)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
