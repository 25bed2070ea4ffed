"""The model that a run starts from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from polyp_monai.errors import UsageError
from polyp_monai.inference.models import StoredModel
from polyp_monai.networks import PolypNetwork
from polyp_monai.networks.outputs import polyp_logits
from polyp_monai.stored.spec import OWN_NETWORKS, ModelSpec, read_network_def
from polyp_monai.stored.tensors import load_weights
from polyp_monai.training.step import scaled_size

_DEFAULT = ModelSpec("MSIRANet", {"encoder": "pvt_v2_b2", "presence": True}, 256, 0.5, True)
_CHANGEABLE = ("presence", "half_turn", "second_look", "prompts")
"""A fine-tune may change these arguments of its starting network."""
_OPTIONAL_HEADS = ("presence.", "prompter.")


def starting_model(init_from: str | None, output_dir: str | None) -> StoredModel | None:
    """`init_from`, or in a resumed run its own bundle: a shipped model or an alias may have changed since."""
    if not init_from:
        return None
    own = Path(str(output_dir))
    resumed = (own / "checkpoint.pt").exists() and (own / "bundle/configs/inference.yaml").exists()
    return StoredModel.find(own.absolute() if resumed else str(init_from))


def working_size(image_size: int | None, start: StoredModel | None) -> int:
    return image_size or (start.spec if start else _DEFAULT).image_size


def describe_model(
    start: StoredModel | None,
    output_dir: str | None,
    network_def: dict[str, Any] | None,
    architecture: str | None,
    encoder: str | None,
    network_args: dict[str, Any],
    presence: bool | None,
    **others: Any,
) -> ModelSpec:
    """The model to train. Whatever is None stays as `start` has it, or else takes its default.

    Args:
        network_def: the user's own component, which replaces `architecture`, `encoder` and `network_args`.
        others: the other fields of `ModelSpec`.
    """
    if start and start.root == Path(str(output_dir)).absolute() / "bundle":
        return start.spec  # a resumed run goes on with the model that it began
    spec = replace(start.spec if start else _DEFAULT, **_given(others))
    asked = _given({"encoder": encoder, "presence": presence, **network_args})
    if network_def:
        architecture, arguments = read_network_def(network_def)
        return replace(spec, architecture=architecture, network_args=arguments)
    if not start:
        if architecture not in (None, *OWN_NETWORKS):
            raise UsageError(
                f"architecture must be {' or '.join(OWN_NETWORKS)}, not {architecture!r}. For others, see network_def."
            )
        return replace(spec, architecture=architecture or spec.architecture, network_args=spec.network_args | asked)
    if spec.has_prompts:  # that decoder suits only the encoder that it was trained on
        spec = spec.without("prompts")
    has = {"architecture": spec.architecture, "presence": False, **spec.network_args}
    asked |= _given({"architecture": architecture})
    changes = {key: value for key, value in asked.items() if value != has.get(key)}
    for key, value in changes.items():
        if not (spec.is_own and key in _CHANGEABLE):
            raise UsageError(f"{key} cannot be {value!r} when starting from {start.name}, which has {has.get(key)!r}")
    return replace(spec, network_args=spec.network_args | changes)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def create_network(spec: ModelSpec, start: StoredModel | None, pretrained: bool | str | Path) -> nn.Module:
    return spec.build(pretrained=False if start else pretrained)


def prepare_network(
    network: nn.Module,
    start: StoredModel | None,
    frozen_layers: int,
    size: int,
    scales: list[float],
    device: torch.device,
) -> nn.Module:
    """Give the network its starting weights, freeze its first layers, and move it to `device`."""
    if not isinstance(network, PolypNetwork):
        if start:
            load_weights(network, start.weights)
        _try_sizes(network, size, scales)
        return network.to(device)
    if start:
        _load_with_other_head(network, start)
    for layer in network.encoder.layers()[:frozen_layers]:
        for parameter in layer:
            parameter.requires_grad_(False)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def has_presence_head(network: nn.Module) -> bool:
    return getattr(network, "presence", None) is not None


def _load_with_other_head(network: PolypNetwork, start: StoredModel) -> None:
    """An optional head that only one of the two has is dropped, or starts afresh."""
    weights = {key: value for key, value in network.state_dict().items() if key.startswith(_OPTIONAL_HEADS)}
    for key, value in start.load().state_dict().items():
        if key in weights or not key.startswith(_OPTIONAL_HEADS):
            weights[key] = value
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise UsageError(f"network_def is not the network of {start.name}: {str(error)[:300]}") from error


def _try_sizes(network: nn.Module, size: int, scales: list[float]) -> None:
    """Many stock networks take only some sizes. Say so now, rather than in the middle of an epoch."""
    network.eval()
    for scale in dict.fromkeys([1, *scales]):
        side = scaled_size(network, size, scale)
        try:
            with torch.no_grad():
                logits = polyp_logits(network(torch.zeros(1, 3, side, side)))
        except TypeError:  # it has further inputs, which only the batch can give
            break
        except (RuntimeError, ValueError, AssertionError) as error:
            way_out = "Check network_def and image_size." if scale == 1 else "Set scales to [1]."
            raise UsageError(f"The network fails on a 2D RGB image of {side} pixels ({error}). {way_out}") from error
        if logits.shape[-2:] != (side, side):
            raise UsageError(f"The network gives logits of {tuple(logits.shape[-2:])} for an image of {side} pixels")
    network.train()
