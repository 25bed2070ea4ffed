"""How a model copes with screens around the picture and with unusable frames, on a run's validation images."""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import on_screen
from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.media.view import resize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="its split.csv names the images")
    parser.add_argument("--model", help="by default, the run's own")
    parser.add_argument("--only", choices=("screens", "blur"))
    arguments = parser.parse_args()
    segmenter = Segmenter.load(arguments.model or arguments.run)
    uncropped = Segmenter(
        replace(segmenter.model, spec=replace(segmenter.model.spec, field_of_view=False)),
        "auto",
        None,
        1,
        "auto",
        False,
    )
    rows = csv.DictReader((arguments.run / "split.csv").read_text(encoding="utf-8").splitlines())
    figures: dict[str, list[Any]] = defaultdict(list)
    for seed, row in enumerate(row for row in rows if row["split"] == "validation"):
        frame, truth = read_sample(Sample(Path(row["image"]), Path(row["mask"]), ""))
        if arguments.only != "blur":
            screen, view = on_screen(frame, seed)
            placed = np.zeros(screen.shape[:2], bool)
            view.crop(placed)[:] = resize(truth * np.uint8(255), view.right - view.left, view.bottom - view.top) > 127
            for name, model in (("field of view", segmenter), ("whole frame", uncropped)):
                figures[f"Dice, bare, {name}"].append(dice(model(frame).mask, truth))
                figures[f"Dice, on a screen, {name}"].append(dice(model(screen).mask, placed))
        for share in (0.02, 0.025, 0.04) if arguments.only != "screens" else ():
            blurred = cv2.GaussianBlur(frame, (0, 0), share * frame.shape[1])
            mask, case = segmenter(blurred).mask, f"blurred by {share:.1%} of the width"
            figures[f"marked, {case}"].append(raises_alarm(mask))
            figures[f"marked off the polyp, {case}"].append(raises_alarm(mask) and dice(mask, truth) < 0.3)
    for level in (0, 16, 128, 255):
        figures["false alarms, black to white"].append(segmenter(np.full((480, 640, 3), level, np.uint8)).mask.any())
    for name, values in figures.items():
        print(f"{name}: {np.mean(values):.4f} over {len(values)}")


if __name__ == "__main__":
    main()
