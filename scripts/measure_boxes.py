"""What training on boxes alone costs: the same short run on a folder's masks and on their boxes."""

import argparse
import json
from pathlib import Path
from typing import Any

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.detection import labelled_polyps
from polyp_monai.evaluation.scoring import evaluate
from polyp_monai.media.files import write_text


def write_boxes(data: Path, coco_file: Path) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, sample in enumerate(find_samples(data).samples):
        mask = read_sample(sample)[1]
        height, width = mask.shape
        images.append({"id": number, "file_name": str(sample.image.resolve()), "width": width, "height": height})
        for polyp in labelled_polyps(mask, ()):
            left, top, right, bottom = polyp.box
            box = [left, top, right - left, bottom - top]
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "polyp"}]}
    write_text(coco_file, json.dumps(coco))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="images with masks, to train on")
    parser.add_argument("held_out", type=Path, help="images with masks, to measure on")
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    write_boxes(arguments.data, boxes := arguments.output / "boxes.json")
    for name, data in (("masks", arguments.data), ("boxes", boxes)):
        run = arguments.output / name
        if not (run / "bundle").exists():
            train(data, run, ["ablation"], architecture="CFAPVT", epochs=arguments.epochs, val_fraction=0)
        summary = evaluate(Segmenter.load(run, backend="torch"), find_samples(arguments.held_out)).summary()
        print(f"{name}: Dice {summary['mean_dice']:.3f}", flush=True)


if __name__ == "__main__":
    main()
