"""The step that trains the prompt decoder against a simulated user."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.engines import IterationEvents, SupervisedEvaluator, SupervisedTrainer
from monai.utils import CommonKeys, convert_to_tensor
from torch import Tensor

from polyp_monai.data.prompts import Box, Click, correcting_click, draw_hints, loosened, tight_box
from polyp_monai.errors import UsageError
from polyp_monai.inference.devices import autocast
from polyp_monai.networks.layers import resize_like
from polyp_monai.training.processes import world_size
from polyp_monai.training.step import MultiScaleStep

_ROUNDS = 3
_BOXES = 0.5
_LOOSENESS = (0.0, 0.0, 0.0, 0.05, 0.1, 0.1, 0.1, 0.2)
_CARELESS_CLICKS = 0.35
_MANY_CLICKS = 0.12


class _Annotator:
    """Begins with a box or a click, and then clicks on what is wrong. Without `random`, only exact clicks."""

    def __init__(self, truth: np.ndarray, random: np.random.Generator | None) -> None:
        self.truth = truth
        self.random = random
        self.box: Box | None = None
        self.clicks: list[Click] = []

    def begin(self) -> None:
        random = self.random
        if random and self.truth.any() and random.random() < _BOXES:
            self.box = loosened(tight_box(self.truth), random.choice(_LOOSENESS), random)
        else:
            self.correct(np.zeros_like(self.truth))
        if random and random.random() < _MANY_CLICKS:
            for _ in range(random.integers(2, 8)):
                self.correct(np.roll(self.truth, random.integers(-30, 31, 2), axis=(0, 1)))

    def correct(self, mask: np.ndarray) -> None:
        careless = self.random and self.random.random() < _CARELESS_CLICKS
        if click := correcting_click(mask, self.truth, self.random if careless else None):
            self.clicks.append(click)

    def hints(self, earlier: np.ndarray) -> np.ndarray:
        height, width = self.truth.shape
        return draw_hints(self.box, self.clicks, (0, 0, width, height), earlier)


class PromptStep(MultiScaleStep):
    """Supervises the outline after each of three prompts. Nothing but the prompt decoder changes."""

    trains_prompts = True

    def validate(self, engine: SupervisedEvaluator, batch: dict[str, Any]) -> Any:
        """An evaluator's `iteration_update`. Its `pred` is the outline after three exact clicks."""
        image, label = (convert_to_tensor(batch[key]).to(engine.state.device) for key in ("image", "label"))
        self.network.eval()
        with torch.no_grad():
            outline = self._outlines(image, label, None)[-1]
        engine.state.output = {CommonKeys.IMAGE: image, CommonKeys.LABEL: label, CommonKeys.PRED: outline}
        engine.fire_event(IterationEvents.MODEL_COMPLETED)
        return engine.state.output

    def _forward(
        self, engine: SupervisedTrainer, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> None:
        if world_size() > 1:
            raise UsageError("The prompt decoder trains in one process")
        self.network.eval()
        self.network.get_submodule("prompter").train()
        output = engine.state.output
        random = np.random.default_rng([self.seed, engine.state.iteration])
        outlines = self._outlines(output[CommonKeys.IMAGE], output[CommonKeys.LABEL], random)
        engine.state.output |= {CommonKeys.PRED: outlines[-1], "maps": outlines}
        engine.fire_event(IterationEvents.FORWARD_COMPLETED)

    def _outlines(self, image: Tensor, label: Tensor, random: np.random.Generator | None) -> list[Tensor]:
        """The logits after each round, at the image's size."""
        network: Any = self.network
        annotators = [_Annotator(truth, random) for truth in label[:, 0].cpu().numpy() > 0.5]
        with autocast(image.device, self.mixed):
            prepared = network.prepare_prompts(image.contiguous(memory_format=torch.channels_last))
        earlier = np.zeros((len(image), *prepared[0].shape[-2:]), np.float32)
        outlines: list[Tensor] = []
        for _ in range(_ROUNDS):
            for index, annotator in enumerate(annotators):
                if outlines:
                    annotator.correct((outlines[-1][index, 0] > 0).cpu().numpy())
                else:
                    annotator.begin()
            hints = np.stack([annotator.hints(one) for annotator, one in zip(annotators, earlier, strict=True)])
            with autocast(image.device, self.mixed):
                logits = network.prompter(prepared, torch.from_numpy(hints).to(image.device))
            earlier = logits.detach().sigmoid()[:, 0].cpu().numpy()
            outlines.append(resize_like(logits, image))
        return outlines
