"""Whether many new processes in a row each finish a small `predict`, and how soon Ctrl-C stops one. For Linux."""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.stills import write_still

HUNG = 120


def start(inputs: Path, output: Path, model: str) -> subprocess.Popen[bytes]:
    shutil.rmtree(output, ignore_errors=True)
    command = [sys.executable, "-m", "polyp_monai.cli", "predict", str(inputs), "-o", str(output), "--model", model]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def status_of(process: subprocess.Popen[bytes]) -> int | None:
    """None if it hangs."""
    try:
        return process.wait(HUNG)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="realtime")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--interrupts", type=int, default=10)
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    with tempfile.TemporaryDirectory() as scratch:
        few, many, output = (Path(scratch) / name for name in ("few", "many", "out"))
        for seed in range(1000):
            write_still((few if seed < 4 else many) / f"{seed}.jpg", make_phantom(seed)[0])
        statuses = [status_of(start(few, output, arguments.model)) for _ in range(arguments.runs)]
        print(f"{statuses.count(0)} of {arguments.runs} finished, {statuses.count(None)} hung")
        waits, stopped = [], 0
        for _ in range(arguments.interrupts):
            process = start(many, output, arguments.model)
            time.sleep(random.uniform(0.5, 5))
            process.send_signal(signal.SIGINT)
            sent = time.monotonic()
            stopped += status_of(process) == 130
            waits.append(time.monotonic() - sent)
        print(f"{stopped} of {len(waits)} stopped by Ctrl-C, the slowest after {max(waits, default=0):.2f} s")


if __name__ == "__main__":
    main()
