"""Validation during training, at the network's working size."""

from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from ignite.metrics import Metric
from monai.engines import Evaluator

from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.training import processes

FALSE_ALARM_COST = 0.2


class ValidationScore(Metric):
    """`val_dice` on frames with a polyp, `val_false_alarms` on the others, and the score that picks the best epoch.

    Frames are counted by their `id`, so one that pads another process's share counts once.
    """

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def reset(self) -> None:
        self._frames: dict[str, tuple[bool, float]] = {}

    def iteration_completed(self, engine: Engine) -> None:
        state: Any = engine.state
        self.update((state.batch["id"], state.output["pred"], state.output["label"]))

    def update(self, output: Any) -> None:
        names, logits, labels = output
        masks, truths = (logits.sigmoid() > self.threshold).cpu().numpy(), (labels > 0.5).cpu().numpy()
        for name, mask, truth in zip(names, masks, truths, strict=True):
            self._frames[name] = (True, dice(mask, truth)) if truth.any() else (False, raises_alarm(mask))

    def compute(self) -> float:
        frames = {name: frame for share in processes.gather(self._frames) for name, frame in share.items()}
        self.parts = {}
        for key, with_polyp in (("val_dice", True), ("val_false_alarms", False)):
            if values := sorted(value for has_polyp, value in frames.values() if has_polyp == with_polyp):
                self.parts[key] = float(np.mean(values))
        return self.parts.get("val_dice", 1.0) - FALSE_ALARM_COST * self.parts.get("val_false_alarms", 0.0)

    def completed(self, engine: Engine, name: str) -> None:
        engine.state.metrics = {name: self.compute(), **self.parts}


class Validate:
    """Run the evaluator every `interval` epochs and after the last, and add its metrics to the trainer's."""

    def __init__(self, evaluator: Evaluator, interval: int) -> None:
        self.evaluator = evaluator
        self.interval = interval

    def attach(self, engine: Engine) -> None:
        if self.evaluator.state.epoch_length:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        if engine.state.epoch % self.interval == 0 or engine.state.epoch == engine.state.max_epochs:
            self.evaluator.run(engine.state.epoch)
            engine.state.metrics |= self.evaluator.state.metrics
