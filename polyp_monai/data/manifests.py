"""CSV manifests as spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from polyp_monai.data.layout import plain, split_named
from polyp_monai.data.samples import Listing, Sample
from polyp_monai.errors import PolypError
from polyp_monai.media.spreadsheets import read_lines

NO_MASK = "none"
GROUP_COLUMNS = (
    *("group", "patient", "pat", "pid", "mrn", "subject", "participant"),
    *("case", "procedure", "exam", "examination", "studyinstance", "video", "sequence", "seq", "clip"),
)
"""The widest first: one patient may have several procedures, and one procedure several videos."""
_ID_ENDINGS = ("", "id", "uid", "no", "no.", "nr", "num", "number", "code", "name", "#")
_SPLIT_COLUMNS = ("subset", "set", "partition")
_END = "end of the table"

Row = tuple[int, list[str]]


class NoHeaderError(PolypError):
    """The file is not a manifest at all."""


def read_manifest(path: Path) -> Listing:
    """Read the columns `image` and `mask`, and the group and the split if present. Paths are relative to the file."""
    header, rows = _read_table(path)
    group_column, split_column = _group_column(header, rows), _split_column(header, rows)
    listing = Listing()
    if group_column not in (None, "group"):
        listing.notes.append(f"{path}: the column {group_column!r} gives the groups")
    lines, splits = [], []
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        image, mask = (row.get(column, "").replace("\\", "/") for column in ("image", "mask"))
        if any(cells[len(header) :]):
            listing.problems.append(f"{path}, line {line}: more cells than columns; quote names that hold a comma")
        elif not image:
            listing.problems.append(f"{path}, line {line}: the image cell is empty")
        elif not mask:
            listing.problems.append(f"{path}, line {line}: {image} has no mask; write {NO_MASK} if it is polyp-free")
        else:
            split = row.get(split_column, "") if split_column else ""
            subset = f"{path.stem}/{split}" if split else path.stem
            mask_path = None if mask.lower() == NO_MASK else path.parent / mask
            group = group_name(row.get(group_column, "")) if group_column else None
            listing.samples.append(Sample(path.parent / image, mask_path, subset, group, split_named(split)))
            lines.append(line)
            splits.append(split)
    for column, values in ((group_column, [sample.group for sample in listing.samples]), (split_column, splits)):
        blank = [line for line, value in zip(lines, values, strict=True) if not value]
        if 0 < len(blank) < len(lines):
            listed = ", ".join(map(str, blank[:10])) + (f" and {len(blank) - 10} more" if len(blank) > 10 else "")
            listing.problems.append(
                f"{path}, line(s) {listed}: the {column} cell is empty, as merged cells leave it. Fill in every row."
            )
    _hold_out_other_splits(path, listing, splits)
    return listing


def group_name(text: str) -> str | None:
    """Two spellings of one patient would let that patient into both splits."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).split())
    return "".join(filter(str.isprintable, spaced)).casefold() or None


def _hold_out_other_splits(path: Path, listing: Listing, splits: list[str]) -> None:
    """Beside rows that say `train`, those that say `external` or `tst` are not meant to be trained on."""
    others = sorted({split for split in splits if split and not split_named(split)})
    if others and any(sample.split == "train" for sample in listing.samples):
        listing.notes.append(f"{path}: the split(s) {', '.join(others)} count as test data")
        listing.samples = [
            replace(sample, split="test") if split and not sample.split else sample
            for sample, split in zip(listing.samples, splits, strict=True)
        ]


def _cells(header: list[str], rows: list[Row], column: str) -> list[str]:
    at = header.index(column)
    return [cells[at] for _, cells in rows if at < len(cells) and cells[at]]


def _group_column(header: list[str], rows: list[Row]) -> str | None:
    for name in GROUP_COLUMNS:
        for ending in _ID_ENDINGS:
            for column in header:
                if plain(column) == name + ending and _cells(header, rows, column):
                    return column
    return None


def _split_column(header: list[str], rows: list[Row]) -> str | None:
    if "split" in header:
        return "split"
    present = (column for column in _SPLIT_COLUMNS if column in header)
    return next((column for column in present if any(map(split_named, _cells(header, rows, column)))), None)


def _read_table(path: Path) -> tuple[list[str], list[Row]]:
    """The header and the numbered, non-empty rows below it. Title rows may stand above the header."""
    lines = read_lines(path, "Save the manifest as 'CSV UTF-8'.")
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [name.strip().lower() for name in next(csv.reader([line[:50_000]], delimiter=delimiter), [])]
            if "image" in header and "mask" in header:
                if twice := [name for name in ("image", "mask", "group", "split") if header.count(name) > 1]:
                    raise PolypError(f"{path} has two columns named {twice[0]!r}")
                rows = _read_rows(path, lines, start + 1, delimiter, header)
                return header, [row for row in rows if any(row[1]) and [cell.lower() for cell in row[1]] != header]
    raise NoHeaderError(f"{path} has no header row with the columns 'image' and 'mask'")


def _read_rows(path: Path, lines: list[str], start: int, delimiter: str, header: list[str]) -> Iterator[Row]:
    """A quoted cell may run over several lines, but one that swallows other rows has a stray quote."""
    reader = csv.reader((f"{line}\n" for line in (*lines[start:], _END)), delimiter=delimiter, skipinitialspace=True)
    while (first := start + reader.line_num) < len(lines):
        unclosed = PolypError(f'{path}, line {first + 1}: a quote (") opens here and is not closed in this row')
        try:
            cells = next(reader)
        except csv.Error:
            raise unclosed from None
        last = start + reader.line_num
        if last > len(lines) or sum(_is_row(line.split(delimiter), header) for line in lines[first:last]) > 1:
            raise unclosed
        yield first + 1, [cell.strip() for cell in cells]


def _is_row(cells: list[str], header: list[str]) -> bool:
    """Whether these cells have a file's name where the image belongs."""
    image = dict(zip(header, cells, strict=False)).get("image", "").strip(' "')
    return len(cells) > 1 and bool(re.search(r"\.\w{2,5}$|\S[/\\]\S", image))
