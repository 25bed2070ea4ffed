"""Peak memory of one epoch on a few images, and on many. For Linux."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.media.stills import write_still


def write_data(folder: Path, count: int) -> list[dict[str, str]]:
    """Images that all differ, which share one mask."""
    frame, mask = make_phantom(0, 320, 256)
    write_still(folder / "mask.png", mask)
    rows = []
    for number in range(count):
        frame[:8, :128] = np.repeat(255 * (number >> np.arange(16) & 1), 8)[:, None]
        write_still(folder / f"{number}.jpg", frame)
        rows.append({"image": f"{number}.jpg", "mask": "mask.png", "group": str(number % 20)})
    return rows


def peak_gigabytes(manifest: Path, cache_gigabytes: float | None) -> float:
    """Every image is checked and cached. An epoch then draws only a few of each group."""
    settings = [
        "image_size=160",
        "frames_per_group=8",
        "val_fraction=0",
        f"cache_gigabytes={cache_gigabytes or 'null'}",
    ]
    command = [sys.executable, "-m", "polyp_monai.cli", "train", str(manifest), "-o", str(manifest.with_suffix(""))]
    command += ["--recipe", "demo", "--epochs", "1", *(word for one in settings for word in ("--set", one))]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"train failed with status {status}")
    return usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--cache-gigabytes", type=float)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = write_data(Path(scratch), arguments.count)
        for count in (160, arguments.count):
            write_csv(manifest := Path(scratch) / f"run-{count}.csv", ("image", "mask", "group"), rows[:count])
            print(f"{count} images: {peak_gigabytes(manifest, arguments.cache_gigabytes):.2f} GB", flush=True)


if __name__ == "__main__":
    main()
