"""How lowering the presence head's logit trades Dice against false alarms, on a run's validation images.

Clean validation images are too like the training images to show what the head costs, so each is also measured as
another endoscope might show it: out of focus, washed out and coarsely compressed. The margin to ship has the best Dice
of those with at most 5% false alarms on both kinds of polyp-free frame. In a tie, it is the highest.
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
import torch

from polyp_monai.data.checks import read_pair
from polyp_monai.data.degradation import through_jpeg
from polyp_monai.data.polyp_free import MakePolypFreed
from polyp_monai.data.transforms import ShrinkPaird
from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.inference.devices import autocast
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.view import prepare, restore


def degraded(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.003, 0.01) * len(image))
    washed = blurred + random.uniform(0.1, 0.4) * (blurred.mean(axis=(0, 1)) - blurred)
    return through_jpeg(washed.astype(np.uint8), 35)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("size", type=int, help="the working size to measure at")
    arguments = parser.parse_args()
    network = StoredModel.find(arguments.run).load().eval()

    def measure(image: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
        """The presence logit, and the Dice or the alarm of the mask that it would let through."""
        prepared, view = prepare(image, arguments.size, field_of_view=False)
        with autocast(torch.device("cpu"), enabled=True):
            logits, presence = network.propose(torch.from_numpy(prepared)[None])
        assert presence is not None
        mask = restore(logits[0, 0].numpy(), view) > 0
        return presence.item(), dice(mask, truth > 127) if truth.any() else raises_alarm(mask)

    rows = csv.DictReader((arguments.run / "split.csv").read_text(encoding="utf-8").splitlines())
    figures = []
    for seed, row in enumerate(row for row in rows if row["split"] == "validation"):
        pair = ShrinkPaird(512, True)(dict(zip(("image", "label"), read_pair(row["image"], row["mask"]), strict=True)))
        erased = MakePolypFreed()({**pair, "erase": seed})
        random = np.random.default_rng(seed)
        figures.append(
            [
                measure(image, case["label"])
                for case in (pair, erased)
                for image in (case["image"], degraded(case["image"], random))
            ]
        )
    presence, values = np.moveaxis(np.array(figures), -1, 0)
    print("margin  Dice, clean  degraded  False alarms, clean  degraded")
    means = {margin: (values * (presence > margin)).mean(axis=0) for margin in np.arange(-2, 2.25, 0.25)}
    for margin, row in means.items():
        print("{:6}  {:11.3f}  {:8.3f}  {:19.1%}  {:8.1%}".format(margin, *row))
    allowed = [(row[:2].sum().round(3), margin) for margin, row in means.items() if row[2:].max() <= 0.05]
    print(f"Ship with {max(allowed)[1]}" if allowed else "No margin is quiet enough")


if __name__ == "__main__":
    main()
