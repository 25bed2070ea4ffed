"""The commands on labelled data."""

from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import DATA_HELP, Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, check, "look for faults in labelled data; give several splits to find duplicates among them"
    )
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=DATA_HELP)


def check(arguments: Namespace) -> int:
    from polyp_monai.data.checks import check_data

    report = check_data(arguments.data)
    for label, lines in (("note", report.notes), ("problem", report.problems)):
        for line in lines:
            print(f"{label}: {line}")
    polyp_free = sum(not entry.coverage for entry in report.checked)
    groups = {entry.sample.group for entry in report.checked} - {None}
    print(
        f"{len(report.checked)} usable image(s), {polyp_free} polyp-free, {len(groups)} named group(s), "
        f"{len(report.problems)} problem(s). Fingerprint {report.fingerprint}"
    )
    return int(bool(report.problems))
