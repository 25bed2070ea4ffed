"""Figures from masks that are drawn by hand, so that the right values are known."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from polyp_monai.data.samples import Sample
from polyp_monai.data.shapes import Boxes
from polyp_monai.evaluation.calibration import Ladder, choose_threshold
from polyp_monai.evaluation.detection import labelled_polyps, match_polyps, summarize_by_size, summarize_detection
from polyp_monai.evaluation.gate import NO_WORSE, UNCLEAR, WORSE, Margins, judge
from polyp_monai.evaluation.operating import summarize_curve
from polyp_monai.evaluation.outcomes import Outcome, summarize
from polyp_monai.evaluation.scoring import Evaluation, ImageScore
from polyp_monai.evaluation.tables import summary_tables
from polyp_monai.evaluation.unseen import LabelledFrame
from polyp_monai.inference.findings import Polyp, Result, find_polyps
from polyp_monai.media.view import View

SHAPE = (100, 100)


def drawn(*boxes):
    return Boxes(boxes).draw(*SHAPE)


def result_of(peaks, detection_threshold=0.0):
    """The result of a network that gives each box its probability."""
    probability = np.full(SHAPE, 0.01, np.float32)
    for box, peak in peaks.items():
        probability[drawn(box)] = peak
    logits = np.log(probability / (1 - probability))
    return Result.from_logits(logits, View.whole(probability), 0.5, detection_threshold)


def test_outcomes_of_each_kind_are_counted_apart():
    polyp, nothing = drawn((0, 0, 20, 20)), drawn()
    outcomes = [
        Outcome.of(drawn((0, 0, 20, 10)), polyp),
        Outcome.of(drawn((50, 50, 70, 70)), polyp),
        Outcome.of(drawn((0, 0, 5, 5)), polyp, boxes=True),
        Outcome.of(drawn((0, 0, 5, 2)), nothing),
        Outcome.of(drawn((0, 0, 11, 1)), nothing),
    ]
    expected = {"n": 3, "polyp_free": 2, "dice": 1 / 3, "iou": 1 / 4, "sensitivity": 2 / 3, "false_alarm_rate": 1 / 2}
    assert summarize(pickle.loads(pickle.dumps(outcomes))) == pytest.approx(expected)
    assert summarize([], intervals=True)["dice_interval"] is None


def test_polyps_are_matched_one_to_one_and_sorted_by_size():
    truth = drawn((0, 0, 40, 40), (80, 80, 90, 90), (60, 60, 61, 61))
    guess = drawn((0, 0, 30, 40), (32, 0, 40, 40), (0, 70, 20, 90))
    table = summarize_by_size(match_polyps(labelled_polyps(truth), find_polyps(guess, guess), SHAPE))
    assert (table["large"]["sensitivity"], table["small"]["sensitivity"], table["medium"]["precision"]) == (1, 0, 0)
    assert table["all"] == pytest.approx(
        {"polyps": 2, "predicted": 3, "sensitivity": 1 / 2, "precision": 1 / 3, "dice": 3 / 7}
    )


def test_boxes_give_detection_figures_and_no_dice():
    touching = ((10, 10, 30, 30), (25, 25, 45, 45), (90, 90, 120, 120))
    sample = Sample(Path("frame.png"), Boxes(touching), "boxes")
    result = result_of({(11, 11, 29, 29): 0.9, (60, 0, 70, 10): 0.8})
    summary = Evaluation("model", [ImageScore.of(sample, result, drawn(*touching))]).summary()
    figures = summary["sets"]["boxes"]
    assert (summary["mean_dice"], figures["dice"], figures["by_size"]["all"]["dice"]) == (None, None, None)
    found = [figures["detection"][key] for key in ("polyps", "sensitivity", "precision", "f1")]
    assert found == pytest.approx([3, 1 / 3, 1 / 2, 2 / 5])
    assert [table.title for table in summary_tables(summary)] == ["Per frame", "Detection", "Per polyp"]


@given(st.integers(0, 1000))
def test_ap50_is_cocos(seed):
    random = np.random.default_rng(seed)
    truth, guesses, frames = [], [], []
    for image in range(8):
        corners = random.integers(5, 60, (random.integers(image == 0, 4), 2))
        boxes = [(x, y, x + 25, y + 25) for x, y in corners.tolist()]
        near = [tuple(np.add(box, random.integers(-5, 9, 4)).tolist()) for box in [*boxes, *boxes[:1], (9, 9, 40, 40)]]
        predicted = [Polyp(box, np.ones((box[3] - box[1], box[2] - box[0]), bool), random.random()) for box in near]
        frames.append(match_polyps(labelled_polyps(drawn(*boxes), boxes), predicted, SHAPE, boxes=True))
        truth += [coco_box(image, box) | {"id": len(truth) + at + 1} for at, box in enumerate(boxes)]
        guesses += [coco_box(image, polyp.box) | {"score": polyp.confidence} for polyp in predicted]
    labels = COCO()
    images = [{"id": image} for image in range(8)]
    labels.dataset = {"info": {}, "images": images, "categories": [{"id": 1}], "annotations": truth}
    labels.createIndex()
    reference = COCOeval(labels, labels.loadRes(guesses), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    assert summarize_detection(frames, [None] * 8)["ap50"] == pytest.approx(reference.stats[1])


def coco_box(image, box):
    width, height = box[2] - box[0], box[3] - box[1]
    return {"image_id": image, "category_id": 1, "bbox": [*box[:2], width, height], "area": 1, "iscrowd": 0}


def test_the_sensitivity_at_five_percent_allows_one_alarm_in_twenty():
    negative = [Outcome(False, True, score=score) for score in (0.9, 0.8, 0.7, *[0.0] * 17)]
    positive = [Outcome(True, True, score=score) for score in (0.95, 0.85, 0.8, 0.6, 0.0)]
    figures = summarize_curve(positive + negative)
    assert figures["sensitivity_at_5_percent"] == 2 / 5
    assert figures["curve"] == [[0, 0.2, 0.9], [0.05, 0.4, 0.8], [0.1, 0.6, 0.7], [0.15, 0.8, 0]]
    assert summarize_curve(positive + negative[1:])["sensitivity_at_5_percent"] is None


@given(st.lists(st.floats(0.51, 0.99), min_size=4, max_size=4), st.floats(0, 0.99), st.floats(0, 0.99), st.booleans())
def test_one_pass_tells_what_the_model_gives_at_any_other_threshold(peaks, own, other, has_polyp):
    boxes = [(0, 0, 20, 20), (30, 0, 33, 3), (40, 0, 43, 3), (50, 50, 70, 70)]
    regions = dict(zip(boxes, peaks, strict=True))
    truth = drawn((10, 10, 60, 60)) if has_polyp else drawn()
    sample = Sample(Path("frame.png"), Path("mask.png"), "set")
    predicted = Ladder.of(LabelledFrame(sample, None, truth), result_of(regions, own)).at(other)
    real = ImageScore.of(sample, result_of(regions, other), truth).outcome
    assert predicted == real
    assert real.flagged == (real.score > other)


@given(
    st.lists(st.sampled_from([0.0, 0.6, 0.7, 0.8, 0.9]), min_size=20, max_size=60), st.sampled_from([0.05, 0.1, 0.3])
)
def test_the_threshold_is_the_most_sensitive_that_meets_the_rate(peaks, rate):
    def ladder(has_polyp, peak):
        steps = [(np.inf, Outcome(has_polyp, False)), (peak, Outcome(has_polyp, True))]
        return Ladder(steps if peak else steps[:1])

    threshold = choose_threshold([ladder(True, 0.95), *(ladder(False, peak) for peak in peaks)], rate)
    assert np.mean(np.greater(peaks, threshold)) <= rate
    assert threshold == 0 or np.mean(np.greater(peaks, threshold - 0.1)) > rate
    assert threshold == 0 or threshold not in peaks


def verdicts(count, loss=0.0, new_alarms=0, group_size=1, margins=Margins()):  # noqa: B008
    random = np.random.default_rng(0)
    groups = [str(at // group_size) for at in range(count)]
    noise = np.resize([0.05, -0.05], count)
    dices = random.uniform(0.6, 0.9, count)
    models = []
    for values, alarms in ((dices, 0), (dices + noise - loss, new_alarms)):
        models.append([Outcome(True, True, value, group) for value, group in zip(values, groups, strict=True)])
        models[-1] += [Outcome(False, at < alarms, None, group) for at, group in enumerate(groups)]
    return [check.verdict for check in judge(*models, margins)]


def test_the_gate_passes_what_is_shown_to_be_no_worse_and_nothing_else():
    assert verdicts(100) == verdicts(100, loss=0.005, new_alarms=1) == [NO_WORSE] * 3
    assert verdicts(100, loss=0.02) == [WORSE, NO_WORSE, NO_WORSE]
    assert verdicts(100, loss=0.02, margins=Margins(dice=0.1)) == [NO_WORSE] * 3
    assert verdicts(400, new_alarms=24) == [NO_WORSE, NO_WORSE, WORSE]
    assert verdicts(12) == [UNCLEAR] * 3
    assert verdicts(100, group_size=10) == [NO_WORSE, UNCLEAR, UNCLEAR]
