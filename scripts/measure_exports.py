"""Measure the readers of exports: the same real labels in every format, and the growth of `check` with a COCO file.

python -m scripts.measure_exports formats DATA [--every 2]
python -m scripts.measure_exports growth
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from polyp_monai import Segmenter
from polyp_monai.data.checks import image_hash
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.stills import encode
from tests.data import exporters

COUNTS = (1, 12_500, 25_000, 50_000)


def compare_formats(data: Path, every: int) -> None:
    """The model runs once on each frame, and is scored against the labels as each format gives them back."""
    pairs = [read_sample(sample) for sample in find_samples(data).samples[::every]]
    cases = [(list(exporters.SPLITS)[at % 3], f"f{at}", frame, mask) for at, (frame, mask) in enumerate(pairs)]
    segmenter = Segmenter.load("realtime")
    predicted = {image_hash(frame): segmenter(frame).mask for frame, _ in pairs}
    print("| Format | Images | Polyp-free | Dice |\n|---|---|---|---|")
    for name, export in {"mask folder": exporters.mask_folder, **exporters.OUTLINED}.items():
        with tempfile.TemporaryDirectory() as folder:
            export(Path(folder), cases)
            read = [read_sample(sample) for sample in find_samples(folder).samples]
        scores = [dice(predicted[image_hash(frame)], mask) for frame, mask in read if mask.any()]
        print(f"| {name} | {len(read)} | {len(read) - len(scores)} | {np.mean(scores):.4f} |", flush=True)


def measure_growth() -> None:
    """Every image has a polygon of 40 points, and they share 100 file names, as the frames of videos do."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    polygon = (16 + 10 * np.stack([np.cos(angles), np.sin(angles)], axis=1)).round(2).ravel().tolist()
    noise = np.random.default_rng(0)
    names = [f"video-{number // 100}/frame-{number % 100}.png" for number in range(max(COUNTS))]
    print("| Images | File, MB | Processor seconds | Peak memory, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            (path := Path(folder, "images", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode(noise.integers(0, 256, (32, 32), np.uint8), ".png"))
        for count in COUNTS:
            document = {
                "categories": [{"id": 1, "name": "polyp"}],
                "images": [{"id": at, "file_name": names[at], "width": 32, "height": 32} for at in range(count)],
                "annotations": [{"image_id": at, "category_id": 1, "segmentation": [polygon]} for at in range(count)],
            }
            (file := Path(folder, "coco.json")).write_text(json.dumps(document))
            seconds, peak = _cost_of_check(file)
            print(f"| {count:,} | {file.stat().st_size / 1e6:.1f} | {seconds:.1f} | {peak:.0f} |", flush=True)


def _cost_of_check(data: Path) -> tuple[float, float]:
    """A child's peak starts from its parent's, so the command reports its own."""
    code = (
        "import sys; from polyp_monai.cli.main import main; assert main(['check', sys.argv[1]]) == 0; "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    before = os.times()
    output = subprocess.run([sys.executable, "-c", code, data], capture_output=True, text=True, check=True).stdout
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, int(output.split()[-1]) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("formats", "growth"))
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth image")
    arguments = parser.parse_args()
    if arguments.measure == "growth":
        measure_growth()
    elif arguments.data:
        compare_formats(arguments.data, arguments.every)
    else:
        parser.error("formats needs DATA")


if __name__ == "__main__":
    main()
