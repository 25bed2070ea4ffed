"""An evaluation's summary as tables of text, for the terminal and the HTML report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polyp_monai.evaluation.comparison import INTERVAL_KEYS, Difference
from polyp_monai.evaluation.gate import Check
from polyp_monai.evaluation.protocol import METRICS
from polyp_monai.evaluation.timelines import COUNTS

PROTOCOL_COLUMNS = ["mDice", "mIoU", "weighted F", "S", "max E", "MAE"]
TITLES = {"dice": "Dice", "sensitivity": "sensitivity", "false_alarm_rate": "false alarms"}
_POOLED = "all sets"

Figures = dict[str, Any]


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.columns, *self.rows]
        widths = [max(len(line[at]) for line in lines) for at in range(len(self.columns))]
        padded = ("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines)
        return "\n".join([self.title, *(line.rstrip() for line in padded)])


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def cell(name: str, value: float | None, interval: list[float] | None = None, signed: bool = False) -> str:
    """The figure called `name`, with its interval if it has one. Overlaps are fractions, and the rest percentages."""
    if value is None:
        return "-"
    sign = "+" if signed else ""
    own, ends = (".4f", ".3f") if name in ("dice", "iou") else (".1%", ".1%")
    text = format(value, sign + own)
    return f"{text} ({interval[0]:{sign}{ends}} to {interval[1]:{sign}{ends}})" if interval else text


def cells(figures: Figures, *names: str) -> list[str]:
    return [cell(name, figures[name], figures.get(f"{name}_interval")) for name in names]


def summary_tables(summary: Figures) -> list[Table]:
    """The tables that have rows. With two models, each has a row for A and one for B, and the differences follow."""
    makers = [_overlap_table, _frame_table, _detection_table, _protocol_table, _size_table]
    if "sequences" in summary:
        makers += [_tracking_table, _sequence_table]
    tables = [make(summary) for make in makers]
    if "second" in summary:
        tables = [_side_by_side(table, make(summary["second"])) for table, make in zip(tables, makers, strict=True)]
        tables.append(_comparison_table(summary))
    return [table for table in tables if table.rows]


def group_rows(summary: Figures) -> list[Figures]:
    """The figures of each group in each set. A second model's are in columns that begin with `second_`."""
    rows = []
    for name, figures in summary["sets"].items():
        for group, own in figures["by_group"].items():
            row = {"set": name, "group": group, **own}
            if "second" in summary:
                other = summary["second"]["sets"][name]["by_group"][group]
                row |= {f"second_{key}": other[key] for key in ("iou", *TITLES)}
            rows.append(row)
    return rows


def group_table(summary: Figures) -> Table:
    models = {"": ", A", "second_": ", B"} if "second" in summary else {"": ""}
    columns = [title + label for title in TITLES.values() for label in models.values()]
    rows = []
    for row in group_rows(summary):
        figures = [cell(name, row[prefix + name]) for name in TITLES for prefix in models]
        rows.append([row["set"], row["group"], str(row["n"]), str(row["polyp_free"]), *figures])
    return Table("Per group", ["set", "group", "with a polyp", "polyp-free", *columns], rows)


def gate_table(checks: Sequence[Check], holder: str, candidate: str) -> Table:
    rows = [
        [*_paired_cells(check.figure, check.paired), cell(check.figure, check.margin), check.verdict]
        for check in checks
    ]
    columns = ["", f"holder, {holder}", f"candidate, {candidate}", "difference", "margin", "verdict"]
    return Table("On the gate's data, with paired 95% intervals", columns, rows)


def calibration_table(changes: dict[str, Difference | None]) -> Table:
    rows = [_paired_cells(name, paired) for name, paired in changes.items() if paired]
    return Table("On this data, with paired 95% intervals", ["", "before", "after", "difference"], rows)


def _paired_cells(name: str, paired: Difference) -> list[str]:
    difference = cell(name, paired.difference, paired.interval, signed=True)
    return [TITLES[name], cell(name, paired.first), cell(name, paired.second), difference]


def _side_by_side(first: Table, second: Table) -> Table:
    rows = []
    for pair in zip(first.rows, second.rows, strict=True):
        rows += [[row[0], model, *row[1:]] for model, row in zip("AB", pair, strict=True)]
    return Table(first.title, [first.columns[0], "model", *first.columns[1:]], rows)


def _with_pooled(sets: Figures, pooled: Figures) -> list[tuple[str, Figures]]:
    return [*sets.items(), (_POOLED, pooled)] if len(sets) > 1 else list(sets.items())


def _overlap_table(summary: Figures) -> Table:
    rows = [
        [name, str(figures["n"] - figures["boxes_only"]), *cells(figures, "dice", "iou")]
        for name, figures in summary["sets"].items()
        if figures["dice"] is not None
    ]
    if len(rows) > 1:
        rows.append(["mean of the sets", "", figure(summary["mean_dice"]), ""])
    return Table("At the model's threshold, with 95% intervals", ["set", "images", "Dice", "IoU"], rows)


def _frame_table(summary: Figures) -> Table:
    rows = []
    for name, figures in _with_pooled(summary["sets"], summary["pooled"]):
        sensitivity, alarms, at_rate = cells(figures, "sensitivity", "false_alarm_rate", "sensitivity_at_5_percent")
        counts = [str(figures[key]) for key in ("n", "polyp_free", "unusable")]
        rows.append([name, counts[0], sensitivity, counts[1], alarms, at_rate, counts[2]])
    columns = ["set", "with a polyp", "sensitivity", "polyp-free", "false alarms", "sensitivity at 5% alarms"]
    return Table("Per frame", [*columns, "unusable"], rows)


def _detection_table(summary: Figures) -> Table:
    rows = []
    for name, figures in _with_pooled(summary["sets"], summary["pooled"]):
        if found := figures["detection"]:
            counts = [str(found["polyps"]), str(found["predicted"])]
            rates = cells(found, "sensitivity", "precision")
            rows.append([name, *counts, *rates, figure(found["f1"]), figure(found["ap50"])])
    return Table("Detection", ["set", "labelled", "predicted", "sensitivity", "precision", "F1", "AP50"], rows)


def _protocol_table(summary: Figures) -> Table:
    rows = [
        [name, *(figure(figures[key]) for key in METRICS)]
        for name, figures in summary["sets"].items()
        if figures["dice"] is not None
    ]
    return Table("By the papers' protocol", ["set", *PROTOCOL_COLUMNS], rows)


def _size_table(summary: Figures) -> Table:
    rows = []
    for name, figures in summary["sets"].items():
        if figures["n"]:
            for size, row in figures["by_size"].items():
                counts = [str(row["polyps"]), str(row["predicted"])]
                rows.append([name, size, *counts, *cells(row, "dice", "sensitivity", "precision")])
    return Table("Per polyp", ["set", "size", "labelled", "predicted", "Dice", "sensitivity", "precision"], rows)


def _tracking_table(summary: Figures) -> Table:
    rows = []
    for key, name in (("untracked", "each alone"), ("tracked", "tracked")):
        figures = summary["sequences"][key]
        rows.append([name, *cells(figures, *TITLES), str(figures["false_region_frames"])])
    return Table("With and without tracking", ["frames", *TITLES.values(), "frames with a false region"], rows)


def _sequence_table(summary: Figures) -> Table:
    named = list(summary["sequences"]["by_sequence"].items())
    if len(named) > 1:
        named.append(("all sequences", summary["sequences"]))
    rows = []
    for name, figures in named:
        delay = figures["seconds_to_first_detection"]
        rows.append([name, *(str(figures[key]) for key in COUNTS), "-" if delay is None else f"{delay:.2f} s"])
    columns = ["sequence", "frames", "polyps", "found", "findings", "false", "repeated", "to first detection"]
    return Table("Per sequence", columns, rows)


def _comparison_table(summary: Figures) -> Table:
    rows = []
    for name, figures in _with_pooled(summary["comparison"], summary["pooled_comparison"]):
        differences = (cell(key, figures[f"{key}_difference"], figures[INTERVAL_KEYS[key]], True) for key in TITLES)
        rows.append([name, *differences])
    title = f"B ({summary['second']['model']}) minus A ({summary['model']}), with paired 95% intervals"
    return Table(title, ["set", *TITLES.values()], rows)
