"""The command that segments a source as it plays."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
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
    parser = add_command(commands, live, "segment a capture device or a stream as it plays, on a page")
    source = "a capture device, an rtsp:// or http:// address, a pipe, - for standard input, or a video file"
    parser.add_argument("source", metavar="SOURCE", help=source)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="also keep the results, as predict does")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default any free one")
    add_model_options(parser, default="realtime")
    add_field_of_view(parser)


def live(arguments: Namespace) -> int:
    import numpy as np

    from polyp_monai.batch.writer import Options
    from polyp_monai.live.page import routes
    from polyp_monai.live.session import Session
    from polyp_monai.live.sources import LiveSource
    from polyp_monai.web.server import serving

    source = LiveSource.named(arguments.source)
    segmenter = open_segmenter(arguments, throughput=False)
    session = Session(segmenter, source, Options(field_of_view=arguments.field_of_view), arguments.output)
    with _stopped_by_signals() as stop, serving(routes(session, segmenter.model.name), arguments.port) as address:
        print(f"Watch {source.label} at {address}\nPress Ctrl-C to stop.", flush=True)
        session.run(stop, partial(print, file=sys.stderr))
    print_lines("error", session.failures)
    if not session.delays:
        print(f"error: no frame came from {source.label}", file=sys.stderr)
        return 1
    median, high = 1000 * np.percentile(session.delays, [50, 95])
    print(
        f"{len(session.delays)} of {session.status()['received']} frames examined, {len(session.cards)} finding(s). "
        f"Delay {median:.0f} ms, 95th percentile {high:.0f} ms."
    )
    if arguments.output:
        print(f"Open {arguments.output / 'report.html'}")
    return int(bool(session.failures))


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM are how a session normally ends, so they let the frame in hand be finished."""
    stop = threading.Event()
    earlier = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
