"""The files that an evaluation writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyp_monai.errors import PolypError
from polyp_monai.evaluation.comparison import Comparison
from polyp_monai.evaluation.scoring import Evaluation, ImageScore
from polyp_monai.evaluation.tables import group_rows, group_table, summary_tables
from polyp_monai.media.files import write_text
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.reports.about import date_in_words, inputs_in_words, operating_point
from polyp_monai.reports.page import write_page
from polyp_monai.reports.previews import for_page, preview, svg_path

_FILES = ("metrics.json", "per_image.csv", "report.html")
_GROUPS = "per_group.csv"
_WORST_PER_SET = 10
_WORST_IN_ALL = 200
_DISAGREEMENTS = 12


def check_folder(folder: Path) -> None:
    """An earlier evaluation is replaced; a prediction's report, or anything else of these names, is not."""
    present = [name for name in (*_FILES, _GROUPS) if (folder / name).exists()]
    if present and not set(_FILES) <= set(present):
        raise PolypError(f"{folder / present[0]} is not part of an earlier evaluation. Choose another folder.")


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    summary: dict[str, Any],
    comparison: Comparison | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """With a `comparison`, `evaluation` is its first and `summary` is the comparison's own."""
    write_text(folder / "metrics.json", json.dumps(summary, indent=2) + "\n")
    rows = (comparison or evaluation).rows()
    write_csv(folder / "per_image.csv", list(rows[0]) if rows else [], rows)
    if groups := group_rows(summary):
        write_csv(folder / _GROUPS, list(groups[0]), groups)
    else:
        (folder / _GROUPS).unlink(missing_ok=True)

    models = [summary, summary["second"]] if comparison else [summary]
    tables = summary_tables(summary)
    if comparison or "sequences" in summary:
        tables.insert(0, tables.pop())  # what was asked for comes last in a terminal, and first on a page
    data = {
        "about": _about(models, inputs),
        "models": [{key: model[key] for key in ("model", "mean_dice", "sets", "pooled")} for model in models],
        "images": len(evaluation.scores),
        "notes": summary["notes"],
        "problems": summary["problems"],
        "tables": [table._asdict() for table in tables],
        "groups": group_table(summary)._asdict(),
        "disagreements": [_case(pair) for pair in comparison.disagreements(_DISAGREEMENTS)] if comparison else [],
        "worst": [] if comparison else [_case([score]) for score in evaluation.worst(_WORST_PER_SET)[:_WORST_IN_ALL]],
    }
    write_page(folder / "report.html", "evaluation", data)


def _about(models: list[dict[str, Any]], inputs: Sequence[Path]) -> dict[str, str]:
    about = {"Date": date_in_words(), "Input": inputs_in_words([Path(path).absolute() for path in inputs])}
    for model, letter in zip(models, ("",) if len(models) == 1 else (" A", " B"), strict=True):
        about[f"Model{letter}"] = model["model"]
        about[f"Operating point{letter}"] = operating_point(model)
    return about


def _case(scores: Sequence[ImageScore]) -> dict[str, Any]:
    """One frame as each model scored it. An unusable frame may be from outside the body, so it gets no picture."""
    first = scores[0]
    place = ", ".join(filter(None, [first.sample.subset, first.outcome.group]))
    case = {"set": place, "name": first.name, "captions": [score.caption for score in scores]}
    if any(score.reason for score in scores):
        return case | {"outlines": []}
    frame = first.read_frame()
    shown = for_page(preview(frame, first.view), frame.shape[1], frame.shape[0])
    side = max(shown["box"][2:])
    outlines = [svg_path(score.predicted_outlines, side) for score in scores]
    return case | shown | {"labelled": svg_path(first.labelled_outlines, side), "outlines": outlines}
