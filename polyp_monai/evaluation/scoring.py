"""Scoring a model's results, image by image and set by set."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from polyp_monai.data.samples import Listing, Sample, read_sample
from polyp_monai.evaluation import protocol
from polyp_monai.evaluation.detection import (
    Region,
    labelled_polyps,
    match_polyps,
    summarize_by_size,
    summarize_detection,
)
from polyp_monai.evaluation.intervals import count_groups
from polyp_monai.evaluation.operating import frame_score, summarize_curve
from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.evaluation.unseen import LabelledFrame, UnseenFrames, segment
from polyp_monai.inference.findings import Result
from polyp_monai.media.sources import open_source
from polyp_monai.media.view import View
from polyp_monai.parallel import thread_map

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter

_COLUMNS = (
    *("set", "image", "dice", "iou", "polyps", "found", "marked", "false_alarm", *protocol.METRICS),
    *("group", "frame", "detected", "score", "unusable"),
)


@dataclass(frozen=True)
class ImageScore:
    """One image's figures, with the outlines that a report draws.

    Attributes:
        marked: the share of the pixels that the model marked.
        papers: none unless a mask holds a polyp.
        reason: why the frame was unusable, if it was.
        view: the part of it that the network saw.
        frame: its number, if the sample's image is a video.
    """

    sample: Sample
    outcome: Outcome
    marked: float
    papers: protocol.ProtocolScore | None
    regions: list[Region]
    labelled_outlines: list[np.ndarray]
    predicted_outlines: list[np.ndarray]
    reason: str | None = None
    view: View | None = None
    frame: int | None = None

    @classmethod
    def of(cls, sample: Sample, result: Result, truth: np.ndarray) -> "ImageScore":
        boxes = sample.kind == "boxes"
        labelled = labelled_polyps(truth, sample.boxes)
        score = frame_score([*result.polyps, *result.rejected], truth)
        outcome = Outcome.of(result.mask, truth, sample.group, score, boxes=boxes)
        return cls(
            sample,
            outcome,
            marked=np.count_nonzero(result.mask) / truth.size,
            papers=None if outcome.dice is None else protocol.score_map(protocol.as_saved(result.probability), truth),
            regions=match_polyps(labelled, result.polyps, truth.shape, boxes),
            labelled_outlines=[np.array(polyp.outline, np.int32) for polyp in labelled],
            predicted_outlines=[np.array(polyp.outline, np.int32) for polyp in result.polyps],
            reason=result.reason,
            view=result.view,
        )

    @property
    def polyps(self) -> int:
        return sum(region.labelled for region in self.regions)

    @property
    def found(self) -> int:
        return sum(region.labelled and region.matched for region in self.regions)

    @property
    def quality(self) -> float:
        """From 0 to 1, to rank frames of every kind: Dice, the F1 of boxes, or 0 for a false alarm."""
        if not self.outcome.has_polyp:
            return float(not self.outcome.flagged)
        return 2 * self.found / max(len(self.regions), 1) if self.outcome.dice is None else self.outcome.dice

    @property
    def name(self) -> str:
        return self.sample.image.name if self.frame is None else f"{self.sample.image.name}, frame {self.frame}"

    @property
    def caption(self) -> str:
        if self.reason:
            return f"Called unusable: {self.reason}"
        if not self.outcome.has_polyp:
            return f"False alarm on {self.marked:.1%} of the frame" if self.outcome.flagged else "No false alarm"
        if self.outcome.dice is None:
            false = sum(not region.labelled and not region.matched for region in self.regions)
            return f"{self.found} of {self.polyps} found, {false} false"
        return f"Dice {self.outcome.dice:.3f}"

    def read_frame(self) -> np.ndarray:
        if self.frame is None:
            return read_sample(self.sample)[0]
        with closing(open_source(self.sample.image, start=self.frame).frames) as frames:
            return next(frames).pixels

    def as_row(self) -> dict[str, Any]:
        outcome = self.outcome
        row: dict[str, Any] = dict.fromkeys(_COLUMNS)
        row |= {"set": self.sample.subset, "image": str(self.sample.image), "group": outcome.group, "frame": self.frame}
        row |= {"marked": self.marked, "score": outcome.score, "unusable": self.reason}
        if not outcome.has_polyp:
            return row | {"false_alarm": int(outcome.flagged)}
        row |= {"dice": outcome.dice, "iou": outcome.iou, "detected": int(outcome.flagged)}
        row |= {"polyps": self.polyps, "found": self.found}
        return row | protocol.summarize([self.papers]) if self.papers else row


@dataclass
class Evaluation:
    """The scores of one model.

    Attributes:
        problems: a sentence for each input that could not be scored.
        left_out: how many images were not scored because they were trained on.
        sequences: the figures of each sequence, if the frames were followed through time.
    """

    model: str
    scores: list[ImageScore] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    threshold: float | None = None
    detection_threshold: float | None = None
    left_out: int = 0
    sequences: dict[str, Any] | None = None

    @classmethod
    def of(cls, segmenter: "Segmenter", scores: list[ImageScore], frames: UnseenFrames) -> "Evaluation":
        return cls(
            segmenter.model.name,
            scores,
            frames.problems,
            frames.notes,
            segmenter.threshold,
            segmenter.detection_threshold,
            left_out=len(frames.trained),
        )

    def by_set(self) -> dict[str, list[ImageScore]]:
        sets = defaultdict(list)
        for score in self.scores:
            sets[score.sample.subset].append(score)
        return sets

    def worst(self, per_set: int) -> list[ImageScore]:
        worst = []
        for scores in self.by_set().values():
            faulty = [score for score in scores if score.papers or score.quality < 1]
            worst += sorted(faulty, key=lambda score: (score.quality, -score.marked))[:per_set]
        return worst

    def rows(self) -> list[dict[str, Any]]:
        return [score.as_row() for score in self.scores]

    def summary(self) -> dict[str, Any]:
        sets = {name: _summarize_set(scores) for name, scores in self.by_set().items()}
        dices = [figures["dice"] for figures in sets.values() if figures["dice"] is not None]
        return {
            "model": self.model,
            "threshold": self.threshold,
            "detection_threshold": self.detection_threshold,
            "mean_dice": float(np.mean(dices)) if dices else None,
            "sets": sets,
            "pooled": _summarize_frames(self.scores),
            **({"sequences": self.sequences} if self.sequences else {}),
            "left_out": self.left_out,
            "notes": self.notes,
            "problems": self.problems,
        }


def _summarize_frames(scores: list[ImageScore]) -> dict[str, Any]:
    outcomes = [score.outcome for score in scores]
    groups = [outcome.group for outcome in outcomes]
    return {
        **summarize(outcomes, intervals=True),
        "groups": count_groups(groups),
        "boxes_only": sum(score.sample.kind == "boxes" for score in scores),
        "unusable": sum(score.reason is not None for score in scores),
        "detection": summarize_detection([score.regions for score in scores], groups),
        **summarize_curve(outcomes),
    }


def _summarize_set(scores: list[ImageScore]) -> dict[str, Any]:
    figures = _summarize_frames(scores)
    if papers := [score.papers for score in scores if score.papers]:
        figures |= protocol.summarize(papers)
    figures["by_size"] = summarize_by_size(region for score in scores for region in score.regions)
    groups = defaultdict(list)
    for score in scores:
        if score.outcome.group:
            groups[score.outcome.group].append(score.outcome)
    figures["by_group"] = {group: summarize(outcomes) for group, outcomes in groups.items()}
    return figures


def evaluate(segmenter: "Segmenter", listing: Listing, keep_trained: bool = False) -> Evaluation:
    """Segment and score every sample at its mask's own resolution, but for those that the model trained on."""
    return evaluate_together([segmenter], listing, keep_trained)[0]


def evaluate_together(
    segmenters: Sequence["Segmenter"], listing: Listing, keep_trained: bool = False
) -> list[Evaluation]:
    """Evaluate several models on the very same frames: those that none of them trained on."""

    def score(segmented: tuple[LabelledFrame, list[Result]]) -> list[ImageScore]:
        frame, results = segmented
        return [ImageScore.of(frame.sample, result, frame.truth) for result in results]

    frames = UnseenFrames(listing, [] if keep_trained else [segmenter.model for segmenter in segmenters])
    rows = list(thread_map(score, segment(segmenters, frames)))
    frames.require_unseen()
    return [Evaluation.of(segmenter, [row[at] for row in rows], frames) for at, segmenter in enumerate(segmenters)]
