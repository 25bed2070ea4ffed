"""How long `predict` takes over a 1080p recording at 25 frames a second, and whether its memory grows. For Linux."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from scripts.recordings import FFMPEG, write_loop


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of POLYP_DATA")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--model", default="realtime")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        loop, video = Path(scratch) / "loop.mp4", Path(scratch) / "recording.mp4"
        write_loop(arguments.data, loop)
        repeat = ["-stream_loop", "-1", "-i", str(loop), "-t", str(arguments.seconds), "-c", "copy", str(video)]
        subprocess.run([*FFMPEG, *repeat], check=True)
        command = [sys.executable, "-m", "polyp_monai.cli", "predict", str(video), "-o", f"{scratch}/out"]
        started, memory = time.monotonic(), []
        with subprocess.Popen([*command, "--model", arguments.model]) as process:
            while process.poll() is None:
                memory.append(resident_megabytes(process.pid))
                time.sleep(0.2)
        seconds = time.monotonic() - started
    if process.returncode:
        raise SystemExit(f"predict failed with status {process.returncode}")
    print(f"{arguments.seconds} s of video took {seconds:.0f} s, {seconds / arguments.seconds:.2f} of its length")
    print("peak MB in each fifth:", *(f"{part.max():.0f}" for part in np.array_split(memory, 5)))


if __name__ == "__main__":
    main()
