"""What several commands share. A command imports what it needs, prints, and returns the exit status."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyp_monai.media.files import write_text

if TYPE_CHECKING:
    from polyp_monai import Segmenter

Commands = Any
"""What `ArgumentParser.add_subparsers` returns."""
MODEL_HELP = "accurate (the default), realtime, a bundle folder or models:/NAME@ALIAS"
DATA_HELP = "a folder with images/ and masks/, a CSV manifest, or an export as COCO, YOLO, labelme, VOC or nnU-Net"


def add_model_options(parser: ArgumentParser, default: str = "accurate") -> None:
    summary = MODEL_HELP.replace(" (the default)", "").replace(default, f"{default} (the default)")
    parser.add_argument("--model", default=default, help=summary)
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--backend", default="auto", help="auto (the default), torch, openvino, openvino-bf16 or cuda-graph"
    )
    parser.add_argument("--threshold", type=float, help="the probability above which a pixel is polyp")
    parser.add_argument(
        "--detection-threshold", type=float, metavar="P", help="the peak probability that a region must exceed"
    )
    parser.add_argument("--tiles", type=int, metavar="N", help="also look at N times the resolution")


def add_field_of_view(parser: ArgumentParser) -> None:
    summary = "where the endoscope's picture lies, in pixels; by default it is found"
    parser.add_argument("--field-of-view", type=_box, metavar="LEFT,TOP,RIGHT,BOTTOM", help=summary)


def _box(text: str) -> tuple[int, int, int, int]:
    try:
        left, top, right, bottom = map(int, text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"give four whole numbers, such as 560,0,1910,1080, not {text!r}") from None
    if not (0 <= left < right and 0 <= top < bottom):
        raise ArgumentTypeError(f"{text} is no box: left and top must be 0 or more, and less than right and bottom")
    return left, top, right, bottom


def add_command(commands: Commands, run: Callable[[Namespace], int], summary: str) -> ArgumentParser:
    """Add the command that has the name of the function `run`."""
    parser = commands.add_parser(run.__name__, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def open_segmenter(arguments: Namespace, throughput: bool = True) -> "Segmenter":
    from polyp_monai import Segmenter

    names = ("device", "threshold", "detection_threshold", "tiles", "backend")
    options = {name: getattr(arguments, name) for name in names}
    segmenter = Segmenter.load(arguments.model, throughput=throughput, **options)
    print(f"Model {segmenter.model.name}, back end {segmenter.backend} on {segmenter.device}", flush=True)
    return segmenter


def print_lines(label: str, lines: Iterable[str]) -> None:
    for line in lines:
        print(f"{label}: {line}", file=sys.stderr)


def write_json(path: Path | None, figures: dict[str, Any]) -> None:
    if path:
        write_text(path, json.dumps(figures, indent=2) + "\n")
