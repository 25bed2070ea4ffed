"""A recording of any length, for measuring: real training frames on a tower's 1080p screen. Needs FFmpeg."""

import subprocess
from fractions import Fraction
from pathlib import Path

from polyp_monai.data.phantoms import on_screen
from polyp_monai.media.files import walk
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import read_image
from polyp_monai.media.video_writer import VideoWriter
from polyp_monai.media.view import find_view, resize

RATE = 25
FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "fatal", "-y")
_SEQUENCES = ("seq4", "seq7", "seq9", "seq6")
"""About half of their 238 frames show a polyp, and no two frames are the same."""


def write_loop(data: Path, path: Path) -> None:
    """Nine and a half seconds of H.264 at 8 Mbit/s, without B-frames, as a recorder writes it."""
    plain = path.with_name(f"plain-{path.stem}.mp4")
    stills = [still for name in _SEQUENCES for still in walk(data / "polypgen/train/sequences/images" / name)]
    screen, view = on_screen(resize(read_image(stills[0]), 1250, 1080), 0)
    writer = VideoWriter(plain)
    for number, still in enumerate(map(read_image, stills)):
        view.crop(screen)[:] = resize(find_view(still).crop(still), view.right - view.left, view.bottom - view.top)
        writer.write(Frame(screen, number, Fraction(number, RATE)))
    writer.close()
    coding = ["-c:v", "libx264", "-preset", "veryfast", "-bf", "0", "-g", str(RATE), "-b:v", "8M"]
    subprocess.run([*FFMPEG, "-i", plain, *coding, path], check=True)
