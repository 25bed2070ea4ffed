"""Two models on the same frames. Every difference is the second's figure less the first's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyp_monai.evaluation.intervals import Interval, mean_interval, rate_difference_interval
from polyp_monai.evaluation.outcomes import Outcome, measured
from polyp_monai.evaluation.scoring import Evaluation, ImageScore

INTERVAL_KEYS = {
    "dice": "interval",
    "sensitivity": "sensitivity_interval",
    "false_alarm_rate": "false_alarm_rate_interval",
}
"""The figures that are compared, and the key of each difference's interval."""
_SHARED_COLUMNS = ("set", "image", "group", "frame", "polyps")


class Difference(NamedTuple):
    first: float
    second: float
    difference: float
    interval: Interval


def paired_difference(first: Sequence[Outcome], second: Sequence[Outcome], figure: str) -> Difference | None:
    """Compare the outcomes of the same frames, in the same order. None if no frame tells `figure`."""
    before, groups = measured(first, figure)
    after, _ = measured(second, figure)
    if not before:
        return None
    changes = np.subtract(after, before, dtype=float)
    if figure == "dice":
        interval = mean_interval(changes.tolist(), groups, limits=(-1, 1))
    else:
        interval = rate_difference_interval(before, after, groups)
    return Difference(float(np.mean(before)), float(np.mean(after)), float(changes.mean()), interval)


@dataclass(frozen=True)
class Comparison:
    """Two evaluations of the same frames, such as `evaluate_together` gives."""

    first: Evaluation
    second: Evaluation

    def summary(self) -> dict[str, Any]:
        """The first's summary, with the `second`'s, and the differences in each set and over all of them."""
        others = self.second.by_set()
        return {
            **self.first.summary(),
            "second": self.second.summary(),
            "comparison": {name: _differences(scores, others[name]) for name, scores in self.first.by_set().items()},
            "pooled_comparison": _differences(self.first.scores, self.second.scores),
        }

    def disagreements(self, count: int) -> list[tuple[ImageScore, ImageScore]]:
        """The frames on which the two differ most, greatest first."""
        pairs = zip(self.first.scores, self.second.scores, strict=True)
        differing = [(one, other) for one, other in pairs if one.quality != other.quality]
        return sorted(differing, key=_disagreement, reverse=True)[:count]

    def rows(self) -> list[dict[str, Any]]:
        """The first's rows, with the second's figures in columns that begin with `second_`."""
        rows = self.first.rows()
        for row, other in zip(rows, self.second.rows(), strict=True):
            row |= {f"second_{key}": value for key, value in other.items() if key not in _SHARED_COLUMNS}
            row["dice_difference"] = None if row["dice"] is None else other["dice"] - row["dice"]
        return rows


def _disagreement(pair: tuple[ImageScore, ImageScore]) -> float:
    """A false alarm weighs a half and more by its size, or alarms would crowd out every polyp that one model lost."""
    one, other = pair
    return abs(one.quality - other.quality) if one.outcome.has_polyp else 0.5 + abs(one.marked - other.marked)


def _differences(first: list[ImageScore], second: list[ImageScore]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, interval_key in INTERVAL_KEYS.items():
        paired = paired_difference([one.outcome for one in first], [one.outcome for one in second], name)
        figures[f"{name}_difference"] = paired.difference if paired else None
        figures[interval_key] = paired.interval if paired else None
    return figures
