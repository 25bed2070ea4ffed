"""Evaluating a model on sequences, which go through `Procedure` as a video does in `predict`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polyp_monai.data.samples import Listing, Sample
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.detection import labelled_polyps
from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.evaluation.recordings import LabelledVideo, Recording
from polyp_monai.evaluation.scoring import Evaluation, ImageScore
from polyp_monai.evaluation.timelines import Moment, lies_on, summarize_timeline, summarize_timelines
from polyp_monai.evaluation.unseen import UnseenFrames
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.frames import Frame
from polyp_monai.procedure.hindsight import Step
from polyp_monai.procedure.procedure import Procedure


@dataclass
class _Run:
    """What one model made of the labelled frames of one sequence."""

    scores: list[ImageScore] = field(default_factory=list)
    untracked: list[Outcome] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)
    confirmed: dict[int, float] = field(default_factory=dict)
    false_frames: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    unlabelled: int = 0

    def add(self, step: Step, sample: Sample, truth: np.ndarray, in_video: bool) -> None:
        score = ImageScore.of(sample, step.result, truth)
        # What tracking gives at another threshold cannot be told from this run, so the frame has no score.
        outcome = replace(score.outcome, score=None)
        self.scores.append(replace(score, outcome=outcome, frame=step.frame.number if in_video else None))
        self.untracked.append(Outcome.of(step.raw.mask, truth, sample.group, boxes=sample.kind == "boxes"))
        labelled = labelled_polyps(truth, sample.boxes)
        self.moments.append(Moment.of(float(step.frame.time or 0), labelled, step.result.polyps, truth.shape))
        for name, result in (("tracked", step.result), ("untracked", step.raw)):
            self.false_frames[name] += not lies_on(labelled, result.polyps, truth.shape).any(axis=0).all()


def evaluate_sequences(
    segmenters: Sequence[Segmenter], recordings: Sequence[Recording], listing: Listing, keep_trained: bool = False
) -> list[Evaluation]:
    """Evaluate each model on the same sequences.

    A frame's neighbours are near copies of it, so one frame that any of the models trained on excludes its sequence.
    """
    unseen = UnseenFrames(listing, [] if keep_trained else [segmenter.model for segmenter in segmenters])
    runs: list[dict[str, _Run]] = [{} for _ in segmenters]
    trained = []
    for recording in recordings:
        for own, segmenter in zip(runs, segmenters, strict=True):
            if (run := _run(segmenter, recording, unseen)) is None:
                trained.append(recording.name)
                break
            own[recording.name] = run
    if not runs[0]:
        raise PolypError(f"All {len(trained)} sequence(s) hold frames that were trained on, and are left out.")

    notes = unseen.notes
    if trained:
        notes.append(f"Left out {len(trained)} sequence(s) with frames that were trained on: {', '.join(trained)}")
    if unlabelled := sum(run.unlabelled for run in runs[0].values()):
        notes.append(f"{unlabelled} frame(s) have no label. They were followed, but not scored")
    unseen.problems += [problem for run in runs[0].values() for problem in run.problems]
    evaluations = []
    for own, segmenter in zip(runs, segmenters, strict=True):
        evaluation = Evaluation.of(segmenter, [score for run in own.values() for score in run.scores], unseen)
        evaluations.append(replace(evaluation, notes=notes, sequences=_summarize(own) | {"left_out": trained}))
    return evaluations


def _run(segmenter: Segmenter, recording: Recording, unseen: UnseenFrames) -> _Run | None:
    """None if the sequence holds a frame that was trained on."""
    run = _Run()
    waiting: dict[int, tuple[Sample, np.ndarray]] = {}
    trained = False

    def frames() -> Iterator[Frame]:
        nonlocal trained
        with closing(recording.read(run.problems)) as pairs:
            for frame, label in pairs:
                if trained := unseen.is_trained(frame.pixels):
                    return
                if label:
                    waiting[frame.number] = (label.sample, label.truth)
                yield frame

    procedure = Procedure(segmenter)
    for step in procedure.run(frames()):
        if label := waiting.pop(step.frame.number, None):
            run.add(step, *label, isinstance(recording, LabelledVideo))
        else:
            run.unlabelled += 1
    run.confirmed = {finding.number: finding.confirmed_time for finding in procedure.findings}
    return None if trained else run


def _summarize(runs: dict[str, _Run]) -> dict[str, Any]:
    figures = summarize_timelines({name: summarize_timeline(run.moments, run.confirmed) for name, run in runs.items()})
    outcomes = {
        "tracked": [score.outcome for run in runs.values() for score in run.scores],
        "untracked": [outcome for run in runs.values() for outcome in run.untracked],
    }
    for name, own in outcomes.items():
        figures[name] = summarize(own) | {"false_region_frames": sum(run.false_frames[name] for run in runs.values())}
    return figures
