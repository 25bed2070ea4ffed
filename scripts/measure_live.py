"""The delay of `live` on a 1080p stream that FFmpeg serves on loopback, which is cut halfway and then restored.

Results are saved, and the page's frames are fetched as a browser would. An inference time is the mean of
`Segmenter` over the stream's frames, with nothing else running.
"""

import argparse
import json
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from polyp_monai import Segmenter
from polyp_monai.batch.writer import Options
from polyp_monai.live.page import routes
from polyp_monai.live.session import Session
from polyp_monai.live.sources import LiveSource
from polyp_monai.media.sources import open_source
from polyp_monai.web.server import serving
from scripts.benchmarks.timing import average
from scripts.recordings import FFMPEG, write_loop

SECONDS_CUT = 5


def watch(address: str, seconds: float) -> None:
    opener, after, end = build_opener(ProxyHandler({})), 0, time.monotonic() + seconds
    while time.monotonic() < end:
        with opener.open(f"{address}frame?after={after}") as answer:
            after = (json.load(answer)["frame"] or {"count": after})["count"]


def stream_and_watch(loop: Path, url: str, address: str, seconds: float) -> None:
    serve = ["-re", "-stream_loop", "-1", "-i", str(loop), "-c", "copy", "-f", "mpegts", "-listen", "1", url]
    with subprocess.Popen([*FFMPEG, *serve]) as server:
        try:
            watch(address, seconds)
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of POLYP_DATA")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--model", default="realtime")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}/"
    with tempfile.TemporaryDirectory() as scratch:
        write_loop(arguments.data, loop := Path(scratch) / "loop.mp4")
        segmenter = Segmenter.load(arguments.model)
        inference = average(segmenter, [frame.pixels for frame in open_source(loop).frames])
        session, stop = Session(segmenter, LiveSource.named(url), Options(), Path(scratch) / "out"), threading.Event()
        thread = threading.Thread(target=session.run, args=[stop])
        with serving(routes(session, arguments.model)) as address:
            thread.start()
            try:
                stream_and_watch(loop, url, address, arguments.seconds / 2)
                watch(address, SECONDS_CUT)
                before = len(session.delays)
                stream_and_watch(loop, url, address, arguments.seconds / 2)
            finally:
                stop.set()
                thread.join()
    delays = 1000 * np.array(session.delays)
    print(f"inference {1000 * inference:.0f} ms, so the limit is {2000 * inference + 20:.0f} ms")
    print(f"{len(delays)} of {session.status()['received']} frames; 95th percentile {np.percentile(delays, 95):.0f} ms")
    for name, half in (("before the cut", delays[:before]), ("after it", delays[before:])):
        print(f"{name}, by thirds:", *(f"{np.percentile(part, 95):.0f}" for part in np.array_split(half, 3)))


if __name__ == "__main__":
    main()
