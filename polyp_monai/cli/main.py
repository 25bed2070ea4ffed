"""Argument parsing. Nothing heavy is imported until a command needs it."""

import argparse
import sys
from collections.abc import Sequence

from polyp_monai import __version__
from polyp_monai.cli import data, demo, deploy, evaluation, label, live, pacs, prediction, registry, review, training
from polyp_monai.cli.interrupts import INTERRUPTED, end_soon_after_ctrl_c
from polyp_monai.errors import PolypError, UsageError, is_disk_full

_SAFE_TO_KILL = ("predict", "evaluate")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="polyp-monai",
        description="Find and outline polyps in colonoscopy stills and video. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(parse=parser.parse_args)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (prediction, live, review, training, evaluation, data, demo, registry, label, deploy, pacs):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when everything was done, 1 when some input failed, and 2 for wrong usage."""
    arguments = build_parser().parse_args(argv)
    if argv is None and arguments.run.__name__ in _SAFE_TO_KILL:
        end_soon_after_ctrl_c()
    try:
        return arguments.run(arguments)
    except (PolypError, OSError, FloatingPointError) as error:
        advice = ". The disk is full: make room and repeat the command." if is_disk_full(error) else ""
        print(f"error: {error}{advice}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Stopped. Repeat a train or predict command to continue it.", file=sys.stderr)
        return INTERRUPTED
