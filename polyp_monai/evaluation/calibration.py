"""Choosing the detection threshold that meets a false-alarm rate on a site's own frames."""

import json
import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyp_monai.data.samples import Listing
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.comparison import Difference, paired_difference
from polyp_monai.evaluation.intervals import count_groups
from polyp_monai.evaluation.operating import by_threshold, frames_needed, lowest_threshold
from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.evaluation.unseen import LabelledFrame, UnseenFrames, segment
from polyp_monai.inference.findings import Result
from polyp_monai.media.files import write_text
from polyp_monai.stored.configs import read_metadata

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter


@dataclass(frozen=True)
class Ladder:
    """One frame's outcome at every detection threshold. `steps` go from no region at all down to every region."""

    steps: list[tuple[float, Outcome]]

    @classmethod
    def of(cls, frame: LabelledFrame, result: Result) -> "Ladder":
        group, boxes = frame.sample.group, frame.sample.kind == "boxes"
        nothing = Outcome.of(np.zeros_like(frame.truth), frame.truth, group, boxes=boxes)
        regions = [*result.polyps, *result.rejected]
        return cls([(math.inf, nothing), *by_threshold(regions, frame.truth, group, boxes)])

    def at(self, threshold: float) -> Outcome:
        outcome = next(outcome for peak, outcome in reversed(self.steps) if peak > threshold)
        return replace(outcome, score=next((peak for peak, one in self.steps if one.flagged), 0.0))


@dataclass(frozen=True)
class Calibration:
    """The chosen threshold, and the figures before and after it on the frames that chose it."""

    rate: float
    old_threshold: float
    threshold: float
    before: dict[str, Any]
    after: dict[str, Any]
    changes: dict[str, Difference | None]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """The figures alone, which name no file."""
        return {
            "false_alarms": self.rate,
            "detection_threshold": self.threshold,
            "before": self.before,
            "after": self.after,
        }


def calibrate(segmenter: "Segmenter", listing: Listing, rate: float) -> Calibration:
    """Find the lowest detection threshold that raises alarms on at most `rate` of the polyp-free frames."""
    frames = UnseenFrames(listing, [segmenter.model])
    _require_no_problems(frames.problems)
    ladders = [Ladder.of(frame, result) for frame, (result,) in segment([segmenter], frames)]
    _require_no_problems(frames.problems)
    frames.require_unseen()

    old_threshold = segmenter.detection_threshold
    before = [ladder.at(old_threshold) for ladder in ladders]
    polyp_free = [outcome for outcome in before if not outcome.has_polyp]
    if len(polyp_free) < frames_needed(rate):
        needed = f"{frames_needed(rate)} are the least, and {_frames_to_show(rate)} or more are better"
        refusal = (
            f"Too few polyp-free frames to tell a rate of {_percent(rate)}: there are {len(polyp_free)}; {needed}."
        )
        raise PolypError("\n".join([refusal, *frames.notes]))

    threshold = choose_threshold(ladders, rate)
    after = [ladder.at(threshold) for ladder in ladders]
    figures = summarize(after, intervals=True)
    changes = {name: _change(before, after, name) for name in ("false_alarm_rate", "sensitivity", "dice")}
    notes = frames.notes + _doubts(figures, polyp_free, rate)
    return Calibration(rate, old_threshold, threshold, summarize(before, intervals=True), figures, changes, notes)


def choose_threshold(ladders: Sequence[Ladder], rate: float) -> float:
    """It lies halfway to the next peak, so that another back end's rounding does not tip a frame over it."""
    outcomes = [ladder.at(0) for ladder in ladders]
    lowest = lowest_threshold(np.array([one.score for one in outcomes if not one.has_polyp]), rate)
    if not lowest:
        return 0.0
    higher = [peak for ladder in ladders for peak, _ in ladder.steps if lowest < peak <= 1]
    if not higher:
        raise PolypError(
            f"No threshold meets {_percent(rate)} and still marks anything: the model is surest of its false alarms. "
            "Check the labels of the polyp-free frames, or fine-tune on such frames."
        )
    return (lowest + min(higher)) / 2


def _change(before: list[Outcome], after: list[Outcome], figure: str) -> Difference | None:
    """A threshold moves every frame's flag the same way, so a rate's interval stops at no change."""
    paired = paired_difference(before, after, figure)
    if not paired or figure == "dice" or not paired.difference:
        return paired
    low, high = paired.interval
    return paired._replace(interval=[low, min(high, 0.0)] if paired.difference < 0 else [max(low, 0.0), high])


def _require_no_problems(problems: list[str]) -> None:
    if problems:
        raise PolypError("\n".join(["The data has problems, so nothing was calibrated:", *problems[:10]]))


def _doubts(figures: dict[str, Any], polyp_free: list[Outcome], rate: float) -> list[str]:
    doubts = []
    highest = figures["false_alarm_rate_interval"][1]
    if highest > 2 * rate:
        groups = count_groups([outcome.group for outcome in polyp_free])
        amount = f"{len(polyp_free)} in {groups} group(s)" if groups < len(polyp_free) else str(len(polyp_free))
        doubts.append(
            f"Too few polyp-free frames to tell whether {_percent(rate)} holds on new ones: with {amount}, "
            f"the rate may be as high as {highest:.0%}. Frames of more patients narrow this most."
        )
    if not figures["n"]:
        doubts.append("The data holds no polyp, so the cost in sensitivity is unknown. Add frames with polyps.")
    return doubts


def _frames_to_show(rate: float) -> int:
    """About this many separate frames keep the interval below twice the rate."""
    return math.ceil(7 / rate)


def _percent(rate: float) -> str:
    return f"{100 * rate:g}%"


def check_target(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PolypError(f"{folder} exists already. Choose a new folder, so that no model is overwritten.")


def write_calibrated(segmenter: "Segmenter", calibration: Calibration, folder: Path) -> None:
    """Write the model with the settings that were measured. The bundle appears whole or not at all."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".part-", dir=folder.parent))
    try:
        settings = {"threshold": segmenter.threshold, "tiles": segmenter.tiles}
        segmenter.model.copy_to(scratch / "bundle", detection_threshold=calibration.threshold, **settings)
        metadata = read_metadata(scratch / "bundle") | {"calibration": calibration.as_json()}
        write_text(scratch / "bundle" / "configs" / "metadata.json", json.dumps(metadata, indent=2) + "\n")
        if folder.exists():
            folder.rmdir()
        (scratch / "bundle").rename(folder)
    finally:
        shutil.rmtree(scratch)
