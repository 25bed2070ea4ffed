"""The commands on labelled data."""

from argparse import Namespace
from collections import defaultdict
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
    sets = defaultdict(list)
    for entry in report.checked:
        sets[entry.source, entry.sample.subset, entry.sample.split].append(entry)
    for (_, subset, split), entries in sets.items():
        masks = sum(entry.sample.kind == "mask" and entry.coverage > 0 for entry in entries)
        boxes = sum(entry.sample.kind == "boxes" for entry in entries)
        counts = f"{masks} with masks, {boxes} with boxes alone, {len(entries) - masks - boxes} without a polyp"
        print(f"set {subset}{f' ({split})' if split else ''}: {counts}")
    polyp_free = sum(not entry.coverage for entry in report.checked)
    groups = {entry.sample.group for entry in report.checked} - {None}
    print(
        f"{len(report.checked)} usable image(s), {polyp_free} polyp-free, {len(groups)} named group(s), "
        f"{len(report.problems)} problem(s). Fingerprint {report.fingerprint}"
    )
    return int(bool(report.problems))
