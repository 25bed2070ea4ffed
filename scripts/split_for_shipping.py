"""Write the manifests that the shipped models train and calibrate on: python -m scripts.split_for_shipping DATA OUT

PolypGen's groups share patients across its parts, so a whole centre and whole sequences are held out.
Calibration leaves out the sequences of polyps, whose empty masks are near copies and often lie next to a polyp.
"""

import argparse
import csv
from pathlib import Path

from polyp_monai.media.spreadsheets import read_lines, write_csv

HELD_OUT = {"C5", "seq1", "seq4", "seq6", "seq9", "neg1", "neg8", "neg16", "neg21"}
COLUMNS = ("image", "mask", "group")


def rows_of(manifest: Path) -> list[dict[str, str]]:
    rows = []
    for row in csv.DictReader(read_lines(manifest)):
        mask = row["mask"] if row["mask"] == "none" else str(manifest.parent / row["mask"])
        rows.append({"image": str(manifest.parent / row["image"]), "mask": mask, "group": row["group"]})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train.csv and polypgen/train.csv")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    sides: dict[str, list[dict[str, str]]] = {"train": [], "val": []}
    for row in rows_of(data / "train.csv") + rows_of(data / "polypgen/train.csv"):
        held_out = HELD_OUT.intersection(Path(row["image"]).relative_to(data).parts)
        sides["val" if held_out else "train"].append(row)
    sides["calibration"] = [row for row in sides["val"] if not row["group"].startswith("seq")]
    for name, rows in sides.items():
        write_csv(arguments.output / f"{name}.csv", COLUMNS, rows)
        print(f"{name}.csv: {len(rows)} frames")


if __name__ == "__main__":
    main()
