"""The files that an evaluation writes."""

import json
from pathlib import Path
from typing import Any

from polyp_monai.errors import PolypError
from polyp_monai.evaluation.protocol import METRICS
from polyp_monai.evaluation.scoring import Evaluation, ImageScore
from polyp_monai.evaluation.tables import summary_tables
from polyp_monai.media.files import write_text
from polyp_monai.media.sources import read_image
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.reports.page import write_page
from polyp_monai.reports.previews import for_page, preview, svg_path

_COLUMNS = ("set", "image", "dice", "iou", "polyps", "found", "marked", "false_alarm", *METRICS)
_FILES = ("metrics.json", "per_image.csv", "report.html")
_WORST_PER_SET = 9
_WORST_IN_ALL = 200


def check_folder(folder: Path) -> None:
    """An earlier evaluation is replaced; a prediction's report, or anything else of these names, is not."""
    present = [name for name in _FILES if (folder / name).exists()]
    if present and len(present) < len(_FILES):
        raise PolypError(f"{folder / present[0]} is not part of an earlier evaluation. Choose another folder.")


def write_evaluation(folder: Path, evaluation: Evaluation, summary: dict[str, Any]) -> None:
    write_text(folder / "metrics.json", json.dumps(summary, indent=2) + "\n")
    write_csv(folder / "per_image.csv", _COLUMNS, (score.as_row() for score in evaluation.scores))
    worst = [score for scores in evaluation.by_set().values() for score in _worst(scores)]
    data = {
        **summary,
        "tables": [table._asdict() for table in summary_tables(summary)],
        "worst": [_card(score) for score in worst[:_WORST_IN_ALL]],
    }
    write_page(folder / "report.html", "evaluation", data)


def _worst(scores: list[ImageScore]) -> list[ImageScore]:
    faulty = [score for score in scores if score.papers or score.alarm]
    return sorted(faulty, key=lambda score: (score.dice, -score.marked))[:_WORST_PER_SET]


def _card(score: ImageScore) -> dict[str, Any]:
    frame = read_image(score.sample.image)
    return {
        "set": score.sample.subset,
        "name": score.sample.image.name,
        "note": f"Dice {score.dice:.3f}" if score.papers else f"False alarm on {score.marked:.1%} of the frame",
        "width": frame.shape[1],
        "height": frame.shape[0],
        **for_page(preview(frame), frame.shape[1], frame.shape[0]),
        "labelled": svg_path(score.labelled_outlines, max(frame.shape)),
        "predicted": svg_path(score.predicted_outlines, max(frame.shape)),
    }
