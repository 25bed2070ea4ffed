"""How a model copes with a screen around the picture, and with grey: python -m scripts.measure_robustness DATA"""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from polyp_monai import Segmenter
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.phantoms import on_screen
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.view import find_view, resize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="labelled frames that the model did not train on")
    parser.add_argument("--model", default="accurate")
    arguments = parser.parse_args()
    segmenter = Segmenter.load(arguments.model)
    figures = defaultdict(list)
    for seed, (frame, truth) in enumerate(map(read_sample, find_samples(arguments.data).samples)):
        if not truth.any():
            continue
        picture = find_view(frame)  # some frames come with a screen of their own
        frame, truth = picture.crop(frame), picture.crop(truth)
        screen, view = on_screen(frame, seed)
        placed = np.zeros(screen.shape[:2], bool)
        view.crop(placed)[:] = resize(truth * np.uint8(255), view.right - view.left, view.bottom - view.top) > 127
        figures["as it is"].append(dice(segmenter(frame).mask, truth))
        figures["on a screen"].append(dice(segmenter(screen).mask, placed))
        figures["grey"].append(dice(segmenter(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)).mask, truth))
    for name, values in figures.items():
        print(f"Dice, {name}: {np.mean(values):.3f} over {len(values)}")


if __name__ == "__main__":
    main()
