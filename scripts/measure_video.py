"""The share of a clip's boxes that a model finds, and its false alarms, with and without tracking.

A box is found if a polyp's centre lies in it, or its own centre in the polyp's box. Any other polyp is a false alarm.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from polyp_monai import Segmenter
from polyp_monai.inference.tracking import Tracker
from polyp_monai.media.sources import open_source


def holds_centre(outer: Sequence[int], inner: Sequence[int]) -> bool:
    return all(outer[axis] <= (inner[axis] + inner[axis + 2]) / 2 <= outer[axis + 2] for axis in (0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a video with CLIP-boxes.json beside it")
    parser.add_argument("--model", default="accurate")
    arguments = parser.parse_args()
    truth = json.loads(arguments.clip.with_name(f"{arguments.clip.stem}-boxes.json").read_bytes())["frames"]
    segmenter, tracker = Segmenter.load(arguments.model), Tracker()
    raw = [(frame, segmenter(frame.pixels)) for frame in open_source(arguments.clip).frames]
    tracked = [released for pair in raw for released in tracker.push(*pair)] + list(tracker.finish())
    for name, results in (("without tracking", raw), ("with tracking", tracked)):
        found = alarms = 0
        for boxes, (_, result) in zip(truth, results, strict=True):
            hits = {
                (index, polyp)
                for index, box in enumerate(boxes)
                for polyp in result.polyps
                if holds_centre(box["bbox"], polyp.box) or holds_centre(polyp.box, box["bbox"])
            }
            found += len({index for index, _ in hits})
            alarms += len(result.polyps) - len({polyp for _, polyp in hits})
        print(f"{name}: {found} of {sum(map(len, truth))} boxes, {alarms} false alarms in {len(truth)} frames")
    print(f"{len(tracker.closed)} finding(s)")


if __name__ == "__main__":
    main()
