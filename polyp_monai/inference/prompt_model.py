"""Opening and running the network that answers prompts."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyp_monai.inference.devices import autocast, suit_to_half_precision
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.view import channels_first, resize
from polyp_monai.resources import PROMPT_WEIGHTS
from polyp_monai.stored.tensors import load_weights

WINDOW_SIZE = 224


class PromptModel:
    """A network with a prompt decoder. Several threads may share one."""

    def __init__(self, network: Any, device: torch.device) -> None:
        self._network = network.eval().to(device)
        self._device = device
        suit_to_half_precision(network, device)

    @classmethod
    def of(cls, model: StoredModel, device: torch.device) -> "PromptModel":
        """The model's own if it was trained with the `prompt` recipe, or else the shipped one."""
        return cls(model.load(), device) if model.spec.has_prompts else _shipped(device)

    @torch.inference_mode()
    def prepare(self, pixels: np.ndarray) -> list[Tensor]:
        """The work on a window of the frame that does not depend on the prompt."""
        image = torch.from_numpy(channels_first(resize(pixels, WINDOW_SIZE, WINDOW_SIZE)))[None]
        with autocast(self._device, True):
            return self._network.prepare_prompts(image.to(self._device, memory_format=torch.channels_last))

    @torch.inference_mode()
    def decode(self, prepared: list[Tensor], hints: np.ndarray) -> np.ndarray:
        with autocast(self._device, True):
            logits = self._network.prompter(prepared, torch.from_numpy(hints)[None].to(self._device))
        return logits[0, 0].cpu().numpy()


@lru_cache(maxsize=1)
def _shipped(device: torch.device) -> PromptModel:
    """The shipped decoder was trained on `accurate`'s encoder, and is stored without it."""
    from polyp_monai.networks.prompts import PromptDecoder

    network: Any = StoredModel.find("accurate").load()
    network.prompter = PromptDecoder(network.encoder.channels)
    load_weights(network.prompter, PROMPT_WEIGHTS)
    return PromptModel(network.to(memory_format=torch.channels_last), device)
