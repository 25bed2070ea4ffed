"""Peak memory of `polyp-monai predict` on an input, and on one ten times as long. For Linux."""

import argparse
import os
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.frames import Frame
from polyp_monai.media.stills import write_still
from polyp_monai.media.video_writer import VideoWriter


def write_input(folder: Path, kind: str, count: int) -> None:
    folder.mkdir()
    phantoms = [make_phantom(seed, 640, 480)[0] for seed in range(5)]
    frames = (np.roll(phantoms[number // 20 % 5], number % 20, axis=1) for number in range(count))
    if kind == "stills":
        for number, pixels in enumerate(frames):
            write_still(folder / f"{number}.jpg", pixels)
        return
    writer = VideoWriter(folder / "clip.mp4")
    for number, pixels in enumerate(frames):
        writer.write(Frame(pixels, number, Fraction(number, 25)))
    writer.close()


def peak_megabytes(kind: str, count: int, model: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        write_input(Path(scratch) / "in", kind, count)
        command = [sys.executable, "-m", "polyp_monai.cli", "predict", f"{scratch}/in", "-o", f"{scratch}/out"]
        process = subprocess.Popen([*command, "--overlays", "--model", model], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"predict failed with status {status}")
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="realtime")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    for kind in ("stills", "video"):
        short, long = (peak_megabytes(kind, arguments.count * times, arguments.model) for times in (1, 10))
        print(f"{kind}: {short:.0f} MB, then {long:.0f} MB ({long / short - 1:+.1%})")


if __name__ == "__main__":
    main()
