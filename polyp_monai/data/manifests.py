"""CSV manifests as spreadsheets save them."""

import csv
from pathlib import Path

from polyp_monai.data.samples import Listing, Sample
from polyp_monai.errors import PolypError

NO_MASK = "none"


def read_manifest(path: Path) -> Listing:
    """Read the columns `image` and `mask`, and `group` and `split` if present. Paths are relative to the file."""
    header, rows = _read_table(path)
    listing = Listing()
    for line, cells in rows:
        if [cell.lower() for cell in cells] == header:
            continue
        row = dict(zip(header, cells, strict=False))
        image, mask = (row.get(column, "").replace("\\", "/") for column in ("image", "mask"))
        if any(cells[len(header) :]):
            listing.problems.append(f"{path}, line {line}: more cells than columns; quote names that hold a comma")
        elif not image:
            listing.problems.append(f"{path}, line {line}: the image cell is empty")
        elif not mask:
            listing.problems.append(f"{path}, line {line}: {image} has no mask; write {NO_MASK} if it is polyp-free")
        else:
            subset = f"{path.stem}/{row['split']}" if row.get("split") else path.stem
            mask_path = None if mask.lower() == NO_MASK else path.parent / mask
            # Two spellings of one patient would let that patient into both splits.
            group = "".join(filter(str.isprintable, row.get("group", ""))).casefold()
            listing.samples.append(Sample(path.parent / image, mask_path, subset, group or None))
    return listing


def _read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header and the numbered, non-empty rows below it. Title rows may stand above the header."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise PolypError(f"{path} is not UTF-8 text. Save the manifest as 'CSV UTF-8'.") from None
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter), [])]
            if "image" in header and "mask" in header:
                if twice := [name for name in ("image", "mask", "group", "split") if header.count(name) > 1]:
                    raise PolypError(f"{path} has two columns named {twice[0]!r}")
                reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
                rows = [(start + 1 + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
                return header, [(number, cells) for number, cells in rows if any(cells)]
    raise PolypError(f"{path} has no header row with the columns 'image' and 'mask'")
