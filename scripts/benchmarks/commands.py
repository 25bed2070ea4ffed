"""The command line and the bundle, from the start of the process to the written result."""

import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from polyp_monai import Segmenter
from polyp_monai.media.frames import Frame
from polyp_monai.media.stills import write_still
from polyp_monai.media.video_writer import VideoWriter
from polyp_monai.resources import BUNDLE
from scripts.benchmarks.timing import COMMAND, Row, once, process, real_frames

_PLAIN_SCORING = """
import sys, cv2, py_sod_metrics as sod
from pathlib import Path
overlap = sod.FmeasureV2({"dice": sod.DICEHandler(True, False), "iou": sod.IOUHandler(True, False)})
metrics = [sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE(), overlap]
masks = {path.stem: path for path in Path(sys.argv[2]).iterdir()}
for path in Path(sys.argv[1]).iterdir():
    saved, truth = cv2.imread(path, 0), cv2.imread(masks[path.stem], 0)
    for metric in metrics:
        metric.step(saved, truth)
print([metric.get_results() for metric in metrics])
"""


def write_stills(folder: Path, frames: list[np.ndarray], count: int) -> Path:
    for number in range(count):
        write_still(folder / f"{number}.jpg", frames[number % len(frames)])
    return folder


def _write_video(path: Path, frames: list[np.ndarray], count: int) -> Path:
    """A slow pan over each frame in turn."""
    writer = VideoWriter(path)
    for number in range(count):
        pixels = np.roll(frames[number // 25 % len(frames)], 4 * (number % 25), axis=1)
        writer.write(Frame(pixels, number, Fraction(number, 25)))
    writer.close()
    return path


def prediction(data: Path) -> Iterator[Row]:
    segmenter = Segmenter.load("realtime")
    cases = (
        ("stills", 384, 288, 2000),
        ("stills", 1280, 1024, 500),
        ("video", 1920, 1080, 50),
        ("video", 1920, 1080, 750),
    )
    for kind, width, height, count in cases:
        frames = real_frames(data, width, height)
        in_memory = once(lambda frames=frames: [segmenter(frame).polyps for frame in frames * 5]) / 100 * count
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            source = (
                write_stills(folder / "in", frames, count)
                if kind == "stills"
                else _write_video(folder / "in.mp4", frames, count)
            )
            case = f"{count} {'stills' if kind == 'stills' else 'video frames'} of {width}x{height}"
            seconds = process(COMMAND, "predict", source, "-o", folder / "out", "--model", "realtime")
            yield Row(f"`predict`, {case}", seconds, "`Segmenter` in memory", in_memory)
            if count == 500:
                configs = str([str(BUNDLE / "configs" / name) for name in ("inference.yaml", "realtime.yaml")])
                words = ["--config_file", configs, "--dataset_dir", source, "--output_dir", folder / "bundle"]
                seconds = process(sys.executable, "-m", "monai.bundle", "run", *words)
                yield Row(f"bundle `inference`, {case}", seconds, "`Segmenter` in memory", in_memory)


def start_up(data: Path) -> Iterator[Row]:
    def best(*words: object) -> float:
        return min(process(*words) for _ in range(2))

    yield Row("`--help`", best(COMMAND, "--help"), "empty Python", best(sys.executable, "-c", ""))
    monai, image = best(sys.executable, "-c", "import monai"), min((data / "train/Kvasir/images").iterdir())
    for name in ("accurate", "realtime"):
        script = f"import polyp_monai; polyp_monai.Segmenter.load({name!r})({str(image)!r})"
        yield Row(f"first mask, `{name}`", best(sys.executable, "-c", script), "`import monai`", monai)


def scoring(data: Path) -> Iterator[Row]:
    for name in ("CVC-ClinicDB", "CVC-ColonDB"):
        maps, masks = data / "pranet-maps" / name, data / "test" / name / "masks"
        plain = process(sys.executable, "-c", _PLAIN_SCORING, maps, masks)
        yield Row(f"`score`, {name}", process(COMMAND, "score", maps, masks), "PySODMetrics in a loop", plain)
