"""The parts of `inference.yaml` that lie on either side of the network."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, SaveImaged
from torch import nn

from polyp_monai.batch.inputs import find_inputs
from polyp_monai.batch.journal import refuse_foreign_results
from polyp_monai.data.transforms import Item, view_of
from polyp_monai.inference.findings import Result
from polyp_monai.media.files import without_suffix
from polyp_monai.media.stills import write_still
from polyp_monai.memory import reusing_memory
from polyp_monai.networks import PolypNetwork
from polyp_monai.networks.outputs import polyp_logits
from polyp_monai.stored.tensors import load_weights


def list_images(dataset_dir: str | None, output_dir: str) -> list[dict[str, str]]:
    """The images in a folder, each with the `name` that its mask will have."""
    if not dataset_dir:
        return []
    output = Path(str(output_dir))
    files, _ = find_inputs([Path(str(dataset_dir))], output)
    refuse_foreign_results(output)
    return [{"image": str(file.path), "name": file.name} for file in files]


def with_weights(network: nn.Module, bundle_root: str, weights: str) -> nn.Module:
    load_weights(network, Path(bundle_root) / "models" / weights)
    if isinstance(network, PolypNetwork):
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


@reusing_memory()
def run_evaluator(evaluator: Engine) -> None:
    evaluator.run()


class RestoreFramed(MapTransform):
    """Turn logits into a (1, H, W) mask of 0 and 1, at the size of the frame that `PrepareFramed` was given.

    The whole `Result` is kept as `{key}_result`.
    """

    def __init__(self, keys: KeysCollection, threshold: float = 0.5, detection_threshold: float = 0.0) -> None:
        super().__init__(keys)
        self.threshold = threshold
        self.detection_threshold = detection_threshold

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        restored = dict(data)
        for key in self.key_iterator(data):
            logits = polyp_logits(data[key][None])[0, 0].detach().float().cpu().numpy()
            view = view_of(data, *logits.shape)
            if reason := data.get("unusable"):
                result = Result.unusable(view, reason)
            else:
                result = Result.from_logits(logits, view, self.threshold, self.detection_threshold)
            restored[key] = torch.from_numpy(result.mask.view(np.uint8))[None]
            restored[f"{key}_result"] = result
        return restored


class WidthFirstd(MapTransform):
    """Give the mask of an image file as MONAI's writers expect it: (1, W, H), with the file's name.

    MONAI Label, whose requests have an `image_path`, writes only a bare (W, H). The mask of an array, as MONAI Deploy
    passes one, keeps that array's axes.
    """

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        turned = dict(data)
        if "path" in data:
            for key in self.key_iterator(data):
                mask = torch.as_tensor(data[key]).cpu().transpose(1, 2)
                if "image_path" in data:
                    turned[key] = mask[0].numpy().astype(np.uint8)
                else:
                    turned[key] = MetaTensor(mask, meta={"filename_or_obj": data["path"]})
        return turned


class SaveImageMaskd(SaveImaged):
    """Write a (1, W, H) mask as 0 and 255 to `output_dir/masks`, under the name that `predict` gives it.

    MONAI Label and MONAI Deploy, which write masks themselves, leave it out because of its base class and its name.
    """

    def __init__(self, keys: KeysCollection, output_dir: str) -> None:
        MapTransform.__init__(self, keys)
        self.folder = Path(str(output_dir)) / "masks"

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        name = data.get("name") or without_suffix(Path(data["path"])).name
        for key in self.key_iterator(data):
            write_still(self.folder / f"{name}.png", np.ascontiguousarray(data[key].numpy()[0].T > 0))
        return dict(data)
