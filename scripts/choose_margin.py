"""How lowering the presence head's logit trades Dice against false alarms, on a run's validation images.

Clean validation images are too like the training images to show what the head costs, so each is also measured as
another endoscope might show it: out of focus, washed out and coarsely compressed.
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
import torch

from polyp_monai.data.checks import read_pair
from polyp_monai.data.polyp_free import MakePolypFreed
from polyp_monai.data.transforms import ShrinkPaird
from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.inference.devices import autocast
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import encode
from polyp_monai.media.view import prepare, restore


def degraded(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.003, 0.01) * len(image))
    washed = blurred + random.uniform(0.1, 0.4) * (blurred.mean(axis=(0, 1)) - blurred)
    return cv2.imdecode(np.frombuffer(encode(washed.astype(np.uint8), ".jpg", 35), np.uint8), cv2.IMREAD_COLOR_RGB)  # type: ignore[return-value]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("size", type=int, help="the working size to measure at")
    arguments = parser.parse_args()
    network = StoredModel.find(arguments.run).load().eval()
    assert network.presence is not None

    def measure(image: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
        """The presence logit, and the Dice or the alarm of the mask that it would let through."""
        prepared, view = prepare(image, arguments.size, field_of_view=False)
        with autocast(torch.device("cpu"), enabled=True):
            levels = network.encoder(torch.from_numpy(prepared)[None])
            logits = network.decoder(levels)[0]
            presence = network.presence(levels, logits).item()  # type: ignore[misc]
        mask = restore(logits[0, 0].float().numpy(), view) > 0
        return presence, dice(mask, truth > 127) if truth.any() else raises_alarm(mask)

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
    for margin in (-np.inf, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2):
        print("{:6}  {:11.3f}  {:8.3f}  {:19.1%}  {:8.1%}".format(margin, *(values * (presence > margin)).mean(axis=0)))


if __name__ == "__main__":
    main()
