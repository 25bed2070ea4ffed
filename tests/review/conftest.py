import shutil

import numpy as np
import pytest

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.stills import write_still
from tests.support import cli, write_video

PANEL = 120
"""The recording has a panel of text this wide to the left of its picture."""


def recording(*scenes):
    """At 10 frames a second. A scene is a seed, a number of polyps and a number of frames."""
    frames = []
    for seed, polyps, length in scenes:
        picture = make_phantom(seed, 240, 192, polyps)[0]
        for number in range(length):
            frame = np.pad(np.roll(picture, number % 10, axis=1), ((0, 0), (PANEL, 0), (0, 0)))
            frame[20:60:8, 10:100] = 255
            frames.append(frame)
    return {"frames": frames, "milliseconds": [100 * number for number in range(len(frames))]}


@pytest.fixture(scope="session")
def analysed(bundle, tmp_path_factory):
    """Findings: two of `a.mp4`, far apart; one of `b.mkv`; and one in each of two stills."""
    folder = tmp_path_factory.mktemp("review")
    (folder / "in").mkdir()
    write_video(folder / "in/a.mp4", **recording((9, 0, 30), (1, 1, 25), (9, 0, 150), (2, 1, 25)))
    write_video(folder / "in/b.mkv", **recording((4, 1, 20)))
    write_still(folder / "in/<b>still.png", make_phantom(5)[0])
    write_still(folder / "in/other.png", make_phantom(6)[0])
    assert cli("predict", folder / "in", "-o", folder / "out", "--model", bundle) == 0
    return folder


@pytest.fixture
def out(analysed, tmp_path):
    """A copy of the results that a test may review."""
    return shutil.copytree(analysed / "out", tmp_path / "out")
