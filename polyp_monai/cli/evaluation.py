"""The commands that measure a model."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from polyp_monai.cli.shared import (
    DATA_HELP,
    MODEL_HELP,
    Commands,
    add_command,
    add_model_options,
    open_segmenter,
    print_lines,
    write_json,
)
from polyp_monai.errors import PolypError, UsageError

if TYPE_CHECKING:
    from polyp_monai import Segmenter
    from polyp_monai.evaluation.scoring import Evaluation

_FRAME_RATE = 10
_GROUPS_PRINTED = 30
"""A longer table would push the other figures off the screen. The report and the JSON have it."""


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, evaluate, "measure a model, or compare two, on labelled data")
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=f"{DATA_HELP}, or a labelled video")
    add_model_options(parser)
    models = parser.add_argument_group(conflict_handler="resolve")
    models.add_argument("--model", action="append", help=f"{MODEL_HELP}; give it twice to compare two")
    parser.add_argument("--sequences", action="store_true", help="take each folder as the frames of one video")
    parser.add_argument("--fps", type=frame_rate, metavar="RATE", help=f"their frames a second (default {_FRAME_RATE})")
    parser.add_argument("--keep-trained", action="store_true", help="also score images that the model trained on")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="write a report and a CSV per image here")

    parser = add_command(commands, calibrate, "write a bundle that meets a false-alarm rate on labelled data")
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=DATA_HELP)
    add_model_options(parser)
    alarms = "the share of polyp-free frames that may be marked (default 0.05)"
    parser.add_argument("--false-alarms", type=fraction, default=0.05, metavar="RATE", help=alarms)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="BUNDLE", help="a new folder")

    parser = add_command(commands, score, "score saved prediction maps by the papers' protocol")
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of maps")
    parser.add_argument("masks", type=Path, metavar="MASKS", help=f"a folder of masks, {DATA_HELP}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")


def fraction(text: str) -> float:
    value = float(text)
    if not 0 < value < 1:
        raise ArgumentTypeError(f"must lie between 0 and 1, as 0.05 does for 5%, not {text}")
    return value


def frame_rate(text: str) -> float:
    value = float(text)
    if not 0 < value <= 1000:
        raise ArgumentTypeError(f"must be above 0 and at most 1000 frames a second, not {text}")
    return value


def evaluate(arguments: Namespace) -> int:
    models = arguments.model or ["accurate"]
    if len(models) > 2:
        raise UsageError(f"--model is given {len(models)} times. Two models are compared at a time.")

    from polyp_monai.evaluation.comparison import Comparison
    from polyp_monai.evaluation.tables import group_table, summary_tables
    from polyp_monai.reports.evaluation import check_folder, write_evaluation

    if arguments.output:
        check_folder(arguments.output)
    evaluations = _evaluate_models(models, arguments)
    evaluation = evaluations[0]
    if not evaluation.scores:
        raise PolypError("\n".join(["Nothing could be scored:", *evaluation.problems[:10], *evaluation.notes]))
    comparison = None
    if len(evaluations) == 2:
        if evaluation.model == evaluations[1].model:
            evaluation.model, evaluations[1].model = models
        comparison = Comparison(*evaluations)

    summary = (comparison or evaluation).summary()
    tables = summary_tables(summary)
    groups = group_table(summary)
    if 0 < len(groups.rows) <= _GROUPS_PRINTED and not evaluation.sequences:
        tables.insert(0, groups)
    print(*tables, sep="\n\n")
    _print_notes(evaluation.notes)
    write_json(arguments.json, summary)
    if arguments.output:
        write_evaluation(arguments.output, evaluation, summary, comparison, arguments.data)
        print(f"\nOpen {arguments.output / 'report.html'}")
    print_lines("error", evaluation.problems)
    return int(bool(evaluation.problems))


def _evaluate_models(models: list[str], arguments: Namespace) -> list["Evaluation"]:
    from polyp_monai.evaluation.recordings import is_recording, list_recordings
    from polyp_monai.evaluation.scoring import evaluate_together
    from polyp_monai.evaluation.sequences import evaluate_sequences
    from polyp_monai.evaluation.unseen import list_sets

    def segmenters() -> list["Segmenter"]:
        return [open_segmenter(Namespace(**vars(arguments) | {"model": model})) for model in models]

    videos = [is_recording(source) for source in arguments.data]
    if arguments.sequences or all(videos):
        recordings, listing = list_recordings(arguments.data, arguments.fps or _FRAME_RATE)
        return evaluate_sequences(segmenters(), recordings, listing, arguments.keep_trained)
    if any(videos) or arguments.fps:
        raise UsageError("Add --sequences if the folders hold consecutive frames. Evaluate stills apart from videos.")
    listing = list_sets(arguments.data)
    return evaluate_together(segmenters(), listing, arguments.keep_trained)


def calibrate(arguments: Namespace) -> int:
    from polyp_monai.evaluation.calibration import calibrate, check_target, write_calibrated
    from polyp_monai.evaluation.tables import calibration_table, cells
    from polyp_monai.evaluation.unseen import list_sets

    check_target(arguments.output)
    listing = list_sets(arguments.data)
    segmenter = open_segmenter(arguments)
    calibration = calibrate(segmenter, listing, arguments.false_alarms)
    write_calibrated(segmenter, calibration, arguments.output)
    after = calibration.after
    print(f"Detection threshold {calibration.old_threshold:.6g} becomes {calibration.threshold:.6g}\n")
    print(calibration_table(calibration.changes))
    print(f"\nFalse alarms on {after['polyp_free']} polyp-free frames: {cells(after, 'false_alarm_rate')[0]}")
    if after["n"]:
        print(f"Sensitivity on {after['n']} frames with a polyp: {cells(after, 'sensitivity')[0]}")
    _print_notes(calibration.notes)
    write_json(arguments.json, calibration.as_json() | {"notes": calibration.notes})
    print(f"\nWrote {arguments.output}")
    return 0


def _print_notes(notes: list[str]) -> None:
    if notes:
        print("", *(f"Note: {note}" for note in notes), sep="\n")


def score(arguments: Namespace) -> int:
    from polyp_monai.evaluation.protocol import METRICS
    from polyp_monai.evaluation.saved_maps import score_maps
    from polyp_monai.evaluation.tables import PROTOCOL_COLUMNS, Table, figure

    figures = score_maps(arguments.predictions, arguments.masks)
    row = [str(figures["n"]), *(figure(figures[name]) for name in (*METRICS, "dice"))]
    print(Table("By the papers' protocol", ["maps", *PROTOCOL_COLUMNS, "Dice at 0.5"], [row]))
    print(f"{figures['masks_without_prediction']} mask(s) had no prediction.")
    if figures["empty_masks"]:
        print(f"{figures['empty_masks']} empty mask(s) were left out: the protocol is undefined on them.")
    write_json(arguments.json, figures)
    print_lines("error", figures["problems"])
    return int(bool(figures["problems"]))
