"""The command that reviews findings."""

import contextlib
import time
from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import Commands, add_command, print_lines


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, review, "accept, reject and merge findings in a browser, and export labels")
    parser.add_argument("results", type=Path, metavar="OUT", help="the output folder of predict or live")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default any free one")
    parser.add_argument("--export", type=Path, metavar="DIR", help="write the labels to this new folder, and stop")


def review(arguments: Namespace) -> int:
    if arguments.export:
        return _export(arguments.results, arguments.export)
    return _serve(arguments.results, arguments.port)


def _serve(results: Path, port: int) -> int:
    from polyp_monai.review.app import Review
    from polyp_monai.web.server import serving

    app = Review(results)
    with contextlib.suppress(KeyboardInterrupt), serving(app.routes(), port) as address:
        print(f"Review {len(app.results.findings)} finding(s) at {address}", flush=True)
        print("Each decision is saved at once. Press Ctrl-C to stop.", flush=True)
        while True:
            time.sleep(3600)
    return 0


def _export(results: Path, folder: Path) -> int:
    from polyp_monai.review.export import export_labels
    from polyp_monai.review.results import Results

    export = export_labels(Results(results), folder)
    print_lines("note", export.notes)
    print_lines("error", export.problems)
    print(export.summary)
    if export.command:
        print(f"Train on them with: {export.command}")
    return int(bool(export.problems))
