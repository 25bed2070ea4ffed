"""The command for a PACS."""

import signal
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from polyp_monai.cli.shared import (
    Commands,
    add_command,
    add_field_of_view,
    add_model_options,
    open_segmenter,
    print_lines,
)
from polyp_monai.errors import PolypError, UsageError

if TYPE_CHECKING:
    from polyp_monai.integrations.pacs.rounds import Rounds
    from polyp_monai.integrations.pacs.study import Visit


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, pacs, "segment studies in a PACS over DICOMweb, and store the results there")
    parser.epilog = "Credentials come from POLYP_PACS_USER and POLYP_PACS_PASSWORD, or from POLYP_PACS_TOKEN."
    parser.add_argument("url", metavar="URL", help="the DICOMweb root, such as https://pacs/dicom-web")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="gets a folder for each study")
    parser.add_argument("--store", action="store_true", help="send SEGs, key frames and a report to the PACS")
    parser.add_argument("--watch", action="store_true", help="keep taking new studies and new instances")
    parser.add_argument("--interval", type=float, default=60, metavar="SECONDS", help="between searches; 60")
    add_model_options(parser)
    parser.add_argument("--overlays", action="store_true", help="write outlined pictures and videos")
    parser.add_argument("--probabilities", action="store_true", help="write probability maps")
    parser.add_argument("--coco", action="store_true", help="write coco.json")
    add_field_of_view(parser)

    which = parser.add_argument_group("which studies", "By default, every study with the modality ES.")
    which.add_argument("--study", action="append", default=[], metavar="UID", help="repeatable")
    which.add_argument("--accession", action="append", default=[], metavar="NUMBER", help="repeatable")
    which.add_argument("--date", metavar="DAY[-DAY]", help="such as 20260131, 20260101-20260131 or 20260101-")
    which.add_argument("--modality", action="append", metavar="CODE", help="in place of ES; repeatable")

    link = parser.add_argument_group("connection")
    link.add_argument("--ca-file", type=Path, metavar="PEM", help="the CA that signed the PACS's certificate")
    link.add_argument("--allow-http", action="store_true", help="talk to another machine without TLS")
    link.add_argument("--timeout", type=float, default=30, metavar="SECONDS", help="the longest silence; 30")
    link.add_argument("--retries", type=int, default=3, metavar="N", help="of a request that may yet succeed; 3")
    link.add_argument("--page-size", type=int, default=100, metavar="N", help="search results a request; 100")


def pacs(arguments: Namespace) -> int:
    try:
        from polyp_monai.integrations.pacs.archive import Archive
        from polyp_monai.integrations.pacs.connection import Connection
        from polyp_monai.integrations.pacs.selection import Selection, date_range
    except ImportError:
        raise PolypError("This needs more packages: pip install 'pydicom>=3' highdicom dicomweb-client") from None

    if not 0 < arguments.interval < float("inf"):
        raise UsageError("The interval must be above 0")
    dates = None if arguments.date is None else date_range(arguments.date)
    modalities = [modality.upper() for modality in arguments.modality or ["ES"]]
    selection = Selection(arguments.study, arguments.accession, dates, modalities)
    link = Connection(arguments.url, arguments.ca_file, arguments.timeout, arguments.retries, arguments.allow_http)
    with closing(Archive(link, arguments.page_size)) as archive:
        from polyp_monai.batch.writer import Options
        from polyp_monai.integrations.pacs.rounds import Rounds, claim_output
        from polyp_monai.integrations.pacs.study import Job

        options = Options(arguments.probabilities, arguments.overlays, field_of_view=arguments.field_of_view)
        job = Job(archive, open_segmenter(arguments), arguments.output, options, arguments.coco, arguments.store)
        rounds = Rounds(job, selection, arguments.watch)
        # A service is stopped by SIGTERM, and must delete its fetched files as on Ctrl-C.
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with claim_output(job):
                return _watch(rounds, arguments.interval) if arguments.watch else _once(rounds, arguments.output)
        finally:
            signal.signal(signal.SIGTERM, handler)


def _once(rounds: "Rounds", output: Path) -> int:
    studies = failed = 0
    for visit in rounds.next_round():
        _print_visit(visit)
        studies += bool(visit.segmented or visit.done_earlier)
        failed += bool(visit.errors)
    print_lines("error", rounds.missing)
    if studies or failed:
        print(f"Studies with results: {studies}. With errors: {failed}. See {output}")
    else:
        print("No study with endoscopy images matches.")
    return int(bool(failed or rounds.missing))


def _watch(rounds: "Rounds", interval: float) -> NoReturn:
    """Only the first round ends the command if the PACS is away, because then the URL may be wrong."""
    from polyp_monai.integrations.pacs.connection import RefusedError, UnavailableError

    first = True
    while True:
        try:
            for visit in rounds.next_round():
                if visit.segmented or visit.stored or visit.errors:
                    _print_visit(visit)
        except (RefusedError, UnavailableError) as error:
            if first:
                raise
            print_lines("error", [str(error)])
        if first:
            print(f"Watching: the next search is in {interval:g} s. Ctrl-C stops.", flush=True)
        first = False
        time.sleep(interval)


def _print_visit(visit: "Visit") -> None:
    print_lines("unusable", visit.unusable)
    print_lines("error", visit.errors)
    print(
        f"Study {visit.study}: {visit.segmented} instance(s) segmented, {visit.done_earlier} done earlier, "
        f"{visit.stored} result(s) stored, {len(visit.errors)} error(s)",
        flush=True,
    )
