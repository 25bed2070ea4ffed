"""Validation during training, at the network's working size."""

from typing import Any

from ignite.engine import Engine
from ignite.metrics import Metric
from monai.data import decollate_batch

from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.training import processes

FALSE_ALARM_COST = 0.2


class ValidationScore(Metric):
    """`val_dice` on frames with a polyp, `val_false_alarms` on the others, and the score that picks the best epoch.

    It reads binary masks from `pred`. Frames with boxes alone give `val_box_dice`, against the ellipses within their
    boxes, which counts only if no frame has a mask. A frame that pads another process's share counts once.
    """

    def reset(self) -> None:
        self._frames: dict[str, tuple[bool, Outcome]] = {}

    def iteration_completed(self, engine: Engine) -> None:
        state: Any = engine.state
        batch, output = (one if isinstance(one, list) else decollate_batch(one) for one in (state.batch, state.output))
        for item, predicted in zip(batch, output, strict=True):
            self.update(item | predicted)

    def update(self, output: Any) -> None:
        mask, truth = (output[key][0].cpu().numpy() > 0.5 for key in ("pred", "label"))
        identity = [output.get(key) for key in ("sample", "path", "erase")]
        name = str(identity) if identity[:2] != [None, None] else f"{processes.rank()} {len(self._frames)}"
        self._frames[name] = (output.get("kind") == "boxes", Outcome.of(mask, truth))

    def compute(self) -> float:
        frames = {name: frame for share in processes.gather(self._frames) for name, frame in share.items()}
        figures = {
            "val_dice": summarize([outcome for boxed, outcome in frames.values() if not boxed])["dice"],
            "val_box_dice": summarize([outcome for boxed, outcome in frames.values() if boxed])["dice"],
            "val_false_alarms": summarize([outcome for _, outcome in frames.values()])["false_alarm_rate"],
        }
        self.parts = {name: value for name, value in figures.items() if value is not None}
        overlap = self.parts.get("val_dice", self.parts.get("val_box_dice", 1.0))
        return overlap - FALSE_ALARM_COST * self.parts.get("val_false_alarms", 0.0)

    def completed(self, engine: Engine, name: str) -> None:
        engine.state.metrics[name] = self.compute()
        engine.state.metrics |= self.parts
