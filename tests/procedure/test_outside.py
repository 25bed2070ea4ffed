import json

import numpy as np

from polyp_monai import Procedure
from polyp_monai.inference.findings import Result
from polyp_monai.media.usability import NOT_ENDOSCOPY
from polyp_monai.media.view import View
from tests.procedure.test_procedure import Reader, frames_of


class Judge(Reader):
    """Calls a frame without a sighting not endoscopy."""

    def __call__(self, pixels, view):
        view = View.whole(pixels)
        return super().__call__(pixels, view) if pixels[..., 2].any() else Result.unusable(view, NOT_ENDOSCOPY)


def usable(steps):
    return "".join("y" if step.result.usable else "n" for step in steps)


def test_frames_that_pass_for_endoscopy_among_many_that_do_not_make_no_finding():
    procedure = Procedure(Judge())
    steps = list(procedure.run(frames_of("....##..#...#.....###...", rate=10)))
    assert usable(steps) == "n" * 24
    assert not procedure.findings
    assert not np.any([step.result.mask for step in steps])


def test_a_few_misjudged_frames_cost_no_others_and_entering_the_body_costs_a_moment():
    assert usable(Procedure(Judge()).run(frames_of("########..######.####", rate=10))) == "yyyyyyyynnyyyyyynyyyy"
    assert usable(Procedure(Judge()).run(frames_of("." * 25 + "#" * 25))) == "n" * 34 + "y" * 16


def test_a_resumed_video_is_still_outside():
    frames = frames_of("......##....", rate=10)
    first = Procedure(Judge())
    states = [first.state_after(step) for frame in frames[:6] for step in first.take(frame)[1]]
    second = Procedure(Judge())
    second.restore(json.loads(json.dumps(states[-1])))
    assert usable(second.run(frames[5:])) == "n" * 6
