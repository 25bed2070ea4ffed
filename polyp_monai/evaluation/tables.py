"""An evaluation's summary as tables of text, for the terminal and the HTML report."""

from typing import Any, NamedTuple

from polyp_monai.evaluation.protocol import METRICS

PROTOCOL_COLUMNS = ["mDice", "mIoU", "weighted F", "S", "max E", "MAE"]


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


def summary_tables(summary: dict[str, Any]) -> list[Table]:
    """The tables that have rows."""
    plain, papers, polyps, alarms = [], [], [], []
    for name, figures in summary["sets"].items():
        if figures["n"]:
            cells = [
                "{:.4f} ({:.3f} to {:.3f})".format(figures[key], *figures[f"{key}_interval"]) for key in ("dice", "iou")
            ]
            plain.append([name, str(figures["n"]), *cells])
            papers.append([name, *(figure(figures[key]) for key in METRICS)])
            for size, row in figures["by_size"].items():
                rates = (figure(row[key]) for key in ("dice", "sensitivity", "precision"))
                polyps.append([name, size, str(row["polyps"]), str(row["predicted"]), *rates])
        if figures["polyp_free"]:
            alarms.append([name, str(figures["polyp_free"]), f"{figures['false_alarm_rate']:.1%}"])
    if len(plain) > 1:
        plain.append(["mean of the sets", "", figure(summary["mean_dice"]), ""])
    tables = [
        Table("At the model's threshold, with 95% intervals", ["set", "images", "Dice", "IoU"], plain),
        Table("Polyp-free frames", ["set", "images", "false alarms"], alarms),
        Table("By the papers' protocol", ["set", *PROTOCOL_COLUMNS], papers),
        Table("Per polyp", ["set", "size", "labelled", "predicted", "Dice", "sensitivity", "precision"], polyps),
    ]
    return [table for table in tables if table.rows]
