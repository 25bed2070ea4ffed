"""Scoring a model's results, image by image and set by set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyp_monai.data.checks import read_pair
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import Listing, Sample
from polyp_monai.errors import MediaError
from polyp_monai.evaluation import protocol
from polyp_monai.evaluation.detection import Region, match_polyps, summarize_by_size
from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.inference.findings import Result, find_polyps
from polyp_monai.parallel import thread_map

if TYPE_CHECKING:
    from polyp_monai.inference.segmenter import Segmenter


@dataclass(frozen=True)
class ImageScore:
    """One image's figures, with the outlines that a report draws. `papers` is none for a polyp-free image."""

    sample: Sample
    outcome: Outcome
    dice: float
    marked: float
    alarm: bool
    papers: protocol.ProtocolScore | None
    regions: list[Region]
    labelled_outlines: list[np.ndarray]
    predicted_outlines: list[np.ndarray]

    @classmethod
    def of(cls, sample: Sample, result: Result, truth: np.ndarray) -> "ImageScore":
        labelled = find_polyps(truth, truth)
        return cls(
            sample,
            Outcome.of(result.mask, truth, sample.group),
            dice(result.mask, truth),
            np.count_nonzero(result.mask) / truth.size,
            raises_alarm(result.mask),
            protocol.score_map(protocol.as_saved(result.probability), truth) if labelled else None,
            match_polyps(labelled, result.polyps, truth.shape),
            *([np.array(polyp.outline, np.int32) for polyp in polyps] for polyps in (labelled, result.polyps)),
        )

    @property
    def iou(self) -> float:
        return self.dice / (2 - self.dice)

    def as_row(self) -> dict[str, Any]:
        row = {"set": self.sample.subset, "image": str(self.sample.image), "marked": self.marked}
        if self.papers is None:
            return row | {"false_alarm": int(self.alarm)}
        labelled = [region for region in self.regions if region.labelled]
        counts = {"polyps": len(labelled), "found": sum(region.matched for region in labelled)}
        return row | {"dice": self.dice, "iou": self.iou} | counts | protocol.summarize([self.papers])


@dataclass
class Evaluation:
    """The scores of one model, and a sentence for each input that could not be scored."""

    model: str
    scores: list[ImageScore] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def by_set(self) -> dict[str, list[ImageScore]]:
        sets = defaultdict(list)
        for score in self.scores:
            sets[score.sample.subset].append(score)
        return sets

    def summary(self) -> dict[str, Any]:
        sets = {name: _summarize_set(scores) for name, scores in self.by_set().items()}
        dices = [figures["dice"] for figures in sets.values() if figures["n"]]
        mean = float(np.mean(dices)) if dices else None
        return {"model": self.model, "mean_dice": mean, "sets": sets, "problems": self.problems}


def _summarize_set(scores: list[ImageScore]) -> dict[str, Any]:
    figures = summarize([score.outcome for score in scores], intervals=True)
    if papers := [score.papers for score in scores if score.papers]:
        figures |= protocol.summarize(papers)
    figures["by_size"] = summarize_by_size(region for score in scores for region in score.regions)
    return figures


def list_sets(sources: Sequence[str | Path]) -> Listing:
    """The samples of several folders or manifests. Sets that would share a name are told apart by their source."""
    merged = Listing()
    for source in sources:
        listing, taken = find_samples(source), {sample.subset for sample in merged.samples}
        merged.problems += listing.problems
        for one in listing.samples:
            name = f"{one.subset} ({source})" if one.subset in taken else one.subset
            merged.samples.append(Sample(one.image, one.mask, name, one.group))
    return merged


def evaluate(segmenter: "Segmenter", listing: Listing) -> Evaluation:
    """Segment and score every sample at its mask's own resolution."""
    evaluation = Evaluation(segmenter.model.name, problems=list(listing.problems))

    def read(sample: Sample) -> tuple[Sample, np.ndarray, np.ndarray] | None:
        try:
            return sample, *read_pair(sample.image, sample.mask)
        except MediaError as error:
            evaluation.problems.append(str(error))
            return None

    pairs = filter(None, thread_map(read, listing.samples))
    results = thread_map(lambda pair: (pair[0], segmenter(pair[1]), pair[2]), pairs, segmenter.streams)
    evaluation.scores += thread_map(lambda outcome: ImageScore.of(*outcome), results)
    return evaluation
