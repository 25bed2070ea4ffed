"""Finding pretrained encoder weights and loading them strictly."""

import re
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from polyp_monai.errors import PolypError

_HUB_FILE = "model.safetensors"
_DINOV2_RENAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer.": "blocks.",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm.": "norm.",
}


def load_pretrained(backbone: nn.Module, name: str, source: bool | str | Path, repository: str | None = None) -> None:
    """Fill every tensor of `backbone` from a checkpoint of the timm model `name`, or raise.

    Args:
        backbone: the timm model, or its `features_only` form.
        name: the timm model's name.
        source: true for the hub, or a file with timm's or the original authors' key names.
        repository: the hub repository, where it is not the one timm names.
    """
    with torch.device("meta"):
        classifier = timm.create_model(name)
    if source is True:
        source = _download(repository or classifier.pretrained_cfg.get("hf_hub_id"), name)  # type: ignore[operator,union-attr]
    if not Path(str(source)).is_file():
        raise PolypError(f"pretrained must be true, false or a weights file, and there is no file {source}")
    state = timm.models.load_state_dict(str(source))
    if "embeddings.cls_token" in state:
        state = _from_transformers_dinov2(state)
    if remap := getattr(sys.modules[type(classifier).__module__], "checkpoint_filter_fn", None):
        state = remap(state, classifier)

    offered = {_canonical(key): tensor for key, tensor in state.items()}
    needed = backbone.state_dict()
    known = {_canonical(key) for key in classifier.state_dict()}
    wrong = [key for key in offered if key not in known]
    for key, tensor in needed.items():
        found = offered.get(_canonical(key), tensor if key.endswith("num_batches_tracked") else None)
        if found is None or found.shape != tensor.shape:
            wrong.append(key)
        else:
            needed[key] = found
    if wrong:
        raise PolypError(
            f"{source} does not hold weights for the encoder {name!r}: {len(wrong)} tensors are missing, "
            f"unknown or of another shape, such as {', '.join(wrong[:3])}"
        )
    backbone.load_state_dict(needed)


def _download(repository: str | None, name: str) -> str:
    """The weights file in the hub's cache. The network is touched only when the file is not there yet."""
    ways_out = (
        "Download the weights on another machine and pass --pretrained FILE, choose another --encoder, "
        "or pass --pretrained false to start from random weights."
    )
    if not repository:
        raise PolypError(f"No pretrained weights are published for {name!r}. {ways_out}")
    if isinstance(cached := try_to_load_from_cache(repository, _HUB_FILE), str):
        return cached
    try:
        return hf_hub_download(repository, _HUB_FILE)
    except Exception as error:  # the hub client's errors have no common base
        raise PolypError(
            f"Could not download huggingface.co/{repository} ({type(error).__name__}). {ways_out}"
        ) from error


def _canonical(key: str) -> str:
    """timm's feature wrappers rename `stages.0` to `stages_0` or `model.stages.0`."""
    return re.sub(r"_(\d+)\.", r".\1.", key.removeprefix("model."))


def _from_transformers_dinov2(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the keys of a Transformers DINOv2 checkpoint, and join query, key and value."""
    renamed = {}
    for key, tensor in state.items():
        if ".query." in key:
            tensor = torch.cat([state[key.replace("query", part)] for part in ("query", "key", "value")])
            key = key.replace("attention.attention.query", "attn.qkv")
        elif ".key." in key or ".value." in key or key == "embeddings.mask_token":
            continue
        for old, new in _DINOV2_RENAMES.items():
            key = key.replace(old, new)
        renamed[key] = tensor
    return renamed
