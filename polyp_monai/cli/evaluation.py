"""The commands that measure a model."""

from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import (
    DATA_HELP,
    Commands,
    add_command,
    add_model_options,
    open_segmenter,
    print_lines,
    write_json,
)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, evaluate, "measure a model on labelled data")
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=DATA_HELP)
    add_model_options(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="write a report and a CSV per image here")

    parser = add_command(commands, score, "score saved prediction maps by the papers' protocol")
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of maps")
    parser.add_argument("masks", type=Path, metavar="MASKS", help=f"a folder of masks, {DATA_HELP}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")


def evaluate(arguments: Namespace) -> int:
    from polyp_monai.evaluation.scoring import evaluate, list_sets
    from polyp_monai.evaluation.tables import summary_tables
    from polyp_monai.reports.evaluation import check_folder, write_evaluation

    listing = list_sets(arguments.data)
    if arguments.output:
        check_folder(arguments.output)
    evaluation = evaluate(open_segmenter(arguments), listing)
    summary = evaluation.summary()
    print(*summary_tables(summary), sep="\n\n")
    write_json(arguments.json, summary)
    if arguments.output:
        write_evaluation(arguments.output, evaluation, summary)
        print(f"\nOpen {arguments.output / 'report.html'}")
    print_lines("error", evaluation.problems)
    return int(bool(evaluation.problems))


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
