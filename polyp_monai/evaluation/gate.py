"""Whether a candidate is shown to be no worse than the model that it would replace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polyp_monai.data.checks import image_hash
from polyp_monai.data.samples import Listing
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.comparison import Difference, paired_difference
from polyp_monai.evaluation.intervals import count_groups
from polyp_monai.evaluation.outcomes import Outcome
from polyp_monai.evaluation.unseen import LabelledFrame, UnseenFrames, segment

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter

NO_WORSE, WORSE, UNCLEAR = "no worse", "worse", "too little data to tell"
MIN_GROUPS = 10
_EDITED_SIZE = 512
ENOUGH_POLYP_FREE = 40
"""Even if two models agree on every frame, fewer cannot show that their false alarms are within the usual margin."""


class Margins(NamedTuple):
    """How much worse a candidate may be at the bad end of each interval. `rate` is for sensitivity and false alarms."""

    dice: float = 0.03
    rate: float = 0.10


@dataclass(frozen=True)
class Check:
    """One figure of the holder, as `first`, and of the candidate."""

    figure: str
    paired: Difference
    margin: float

    @property
    def verdict(self) -> str:
        """The difference itself may use a third of the margin; the rest is room for the data's error."""
        sign = 1 if self.figure == "false_alarm_rate" else -1
        least_loss, most_loss = sorted(sign * end for end in self.paired.interval)
        if most_loss <= self.margin and sign * self.paired.difference <= self.margin / 3:
            return NO_WORSE
        return WORSE if least_loss > 0 else UNCLEAR


def judge(holder: Sequence[Outcome], candidate: Sequence[Outcome], margins: Margins) -> list[Check]:
    """A check for each figure that the frames tell."""
    checks = []
    for figure, margin in (("dice", margins.dice), ("sensitivity", margins.rate), ("false_alarm_rate", margins.rate)):
        if paired := paired_difference(holder, candidate, figure):
            checks.append(Check(figure, paired, margin))
    return checks


def measure(segmenters: Sequence["Segmenter"], listing: Listing) -> tuple[list[list[Outcome]], list[str]]:
    """Each model's outcomes on the gate's data, and notes on it. Refuses data that cannot judge them."""
    frames = UnseenFrames(listing, [segmenter.model for segmenter in segmenters])
    polyp_groups = []
    polyp_free = 0
    for frame in map(_grouped, frames):
        if frame.truth.any():
            polyp_groups.append(frame.sample.group)
        else:
            polyp_free += 1
    _require_fit(frames, count_groups(polyp_groups))

    notes = frames.notes
    judged: Iterator[LabelledFrame] = map(_grouped, frames)
    if polyp_free < ENOUGH_POLYP_FREE:
        judged = _with_polyps_removed(judged)
    outcomes: list[list[Outcome]] = [[] for _ in segmenters]
    for (sample, _, truth), results in segment(segmenters, judged):
        for own, result in zip(outcomes, results, strict=True):
            own.append(Outcome.of(result.mask, truth, sample.group, boxes=sample.kind == "boxes"))
    _require_fit(frames, count_groups(polyp_groups))

    made = len(outcomes[0]) - len(listing.samples)
    if made:
        notes.append(
            f"The data has only {polyp_free} polyp-free frame(s), so false alarms are also counted on {made} frames "
            "with their polyps removed. Those are easier than real ones."
        )
    if not polyp_free + made:
        raise PolypError("The gate's data needs polyp-free images, so that false alarms can be compared")
    return outcomes, notes


def _grouped(frame: LabelledFrame) -> LabelledFrame:
    """Copies of one image are one group, so that repeating data does not narrow an interval."""
    return frame._replace(sample=replace(frame.sample, group=frame.sample.group or image_hash(frame.pixels)))


def _require_fit(frames: UnseenFrames, polyp_groups: int) -> None:
    if frames.problems:
        raise PolypError("\n".join(["The gate's data has problems:", *frames.problems[:10]]))
    if frames.trained:
        names = [str(sample.image) for sample in frames.trained[:10]]
        refusal = (
            f"The gate refuses {len(frames.trained)} image(s) that the candidate or the holder trained on, such as:"
        )
        raise PolypError("\n".join([refusal, *names]))
    if polyp_groups < MIN_GROUPS:
        raise PolypError(
            f"The gate's data is too small to tell: it has {polyp_groups} group(s) or separate image(s) with a polyp, "
            f"and {MIN_GROUPS} are the least."
        )


def _with_polyps_removed(frames: Iterator[LabelledFrame]) -> Iterator[LabelledFrame]:
    """Each frame, followed by a polyp-free one made from it where that can be done."""
    # These import PyTorch and MONAI, which take seconds.
    from polyp_monai.data.cache import shrink_pair
    from polyp_monai.data.polyp_free import edit

    for seed, frame in enumerate(frames):
        yield frame
        if frame.truth.any():
            image, label = shrink_pair(frame.pixels, frame.truth, _EDITED_SIZE, field_of_view=True)
            if label.any() and (erased := edit(image, label, False, np.random.RandomState(seed))):
                yield LabelledFrame(frame.sample, erased[0], np.zeros(erased[0].shape[:2], bool))
