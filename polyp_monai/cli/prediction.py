"""The commands that run a model on images and video."""

import shlex
from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import (
    Commands,
    add_command,
    add_field_of_view,
    add_model_options,
    open_segmenter,
    print_lines,
)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, predict, "segment stills, video, DICOM and NIfTI")
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="files or folders")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    add_model_options(parser)
    parser.add_argument("--overlays", action="store_true", help="write outlined pictures and videos")
    parser.add_argument("--probabilities", action="store_true", help="write probability maps")
    parser.add_argument("--coco", action="store_true", help="write coco.json")
    parser.add_argument("--no-tracking", action="store_true", help="judge each video frame alone")
    add_field_of_view(parser)


def predict(arguments: Namespace) -> int:
    from polyp_monai.batch.predict import predict
    from polyp_monai.batch.writer import Options

    options = Options(arguments.probabilities, arguments.overlays, not arguments.no_tracking, arguments.field_of_view)
    outcome = predict(open_segmenter(arguments), arguments.inputs, arguments.output, options, arguments.coco)
    print_lines("skipped", outcome.skipped)
    print_lines("unusable", outcome.unusable)
    print_lines("error", outcome.errors)
    if outcome.forgotten:
        print(f"Removed the results of {outcome.forgotten} input(s) that were deleted, renamed or moved.")
    print(
        f"{outcome.segmented} file(s) segmented, {outcome.done_earlier} done earlier, {len(outcome.skipped)} skipped, "
        f"{len(outcome.errors)} failed. Open {arguments.output / 'report.html'}"
    )
    print(f"Review the findings with: polyp-monai review {shlex.quote(str(arguments.output))}")
    return int(bool(outcome.errors) or not outcome.segmented + outcome.done_earlier)
