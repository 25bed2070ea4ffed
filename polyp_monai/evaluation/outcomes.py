"""From frames to figures. Validation, `evaluate`, `calibrate` and the gate all count here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyp_monai.evaluation.intervals import mean_interval, rate_interval
from polyp_monai.evaluation.overlap import dice, raises_alarm


@dataclass(frozen=True)
class Outcome:
    """What a model made of one frame.

    Attributes:
        flagged: with a polyp, whether the mask touches it; without one, whether the mask is a false alarm.
        dice: none for a polyp-free frame, and for one that is labelled with boxes alone.
        group: the patient or video, if known.
        score: the frame is flagged at every detection threshold below this, and at no other. None if unknown.
    """

    has_polyp: bool
    flagged: bool
    dice: float | None = None
    group: str | None = None
    score: float | None = None

    @classmethod
    def of(
        cls,
        predicted: np.ndarray,
        truth: np.ndarray,
        group: str | None = None,
        score: float | None = None,
        *,
        boxes: bool = False,
    ) -> "Outcome":
        """Compare two boolean masks. With `boxes`, `truth` holds filled boxes, which give no Dice."""
        if not truth.any():
            return cls(False, raises_alarm(predicted), None, group, score)
        return cls(True, bool((predicted & truth).any()), None if boxes else dice(predicted, truth), group, score)

    @property
    def iou(self) -> float | None:
        return None if self.dice is None else self.dice / (2 - self.dice)


def measured(outcomes: Sequence[Outcome], figure: str) -> tuple[list[Any], list[str | None]]:
    """The values whose mean is `figure`, and their groups."""
    if figure in ("dice", "iou"):
        chosen = [one for one in outcomes if one.dice is not None]
        return [getattr(one, figure) for one in chosen], [one.group for one in chosen]
    chosen = [one for one in outcomes if one.has_polyp == (figure == "sensitivity")]
    return [one.flagged for one in chosen], [one.group for one in chosen]


def summarize(outcomes: Sequence[Outcome], intervals: bool = False) -> dict[str, Any]:
    """The figures of these frames.

    Returns:
        `n` frames with a polyp and `polyp_free` ones; `dice`, `iou`, `sensitivity` and `false_alarm_rate`, each none
        if no frame tells it; and with `intervals`, each one's 95% interval as `dice_interval` and so on.
    """
    with_polyp = sum(one.has_polyp for one in outcomes)
    figures: dict[str, Any] = {"n": with_polyp, "polyp_free": len(outcomes) - with_polyp}
    for name in ("dice", "iou", "sensitivity", "false_alarm_rate"):
        values, groups = measured(outcomes, name)
        # Sorted, so that the figure does not depend on how processes shared the frames.
        figures[name] = float(np.mean(sorted(values))) if values else None
        if intervals:
            interval = mean_interval if name in ("dice", "iou") else rate_interval
            figures[f"{name}_interval"] = interval(values, groups) if values else None
    return figures
