"""Dice and speed of clicks and boxes, on each frame's largest polyp: python -m scripts.measure_prompts DATA

With Transformers installed, SAM 2.1 tiny is measured in the same run. Times need a quiet machine.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from polyp_monai import Segmenter
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.prompts import Box, Click, correcting_click, loosened, tight_box
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.findings import find_polyps, paint

Case = tuple[np.ndarray, np.ndarray]
SAM = "facebook/sam2.1-hiera-tiny"


def largest_polyps(data: Path) -> list[Case]:
    pairs = map(read_sample, find_samples(data).samples)
    return [(frame, paint(find_polyps(mask, mask)[:1], mask.shape)) for frame, mask in pairs if mask.any()]


def score(prompt: Callable[[np.ndarray], Any], cases: list[Case]) -> dict[str, float]:
    """Each click goes to the deepest point of the deeper error, starting from an empty mask."""
    figures = defaultdict(list)
    random = np.random.default_rng(0)
    for frame, truth in cases:
        clicks: list[Click] = []
        mask, outline = np.zeros_like(truth), None
        for name in ("1 click", "2 clicks", "3 clicks"):
            if click := correcting_click(mask, truth):
                clicks.append(click)
            start = time.perf_counter()
            outline = outline or prompt(frame)
            mask = outline(clicks=clicks).mask
            figures["first outline, ms" if name == "1 click" else "later click, ms"].append(_since(start))
            figures[name].append(dice(mask, truth))
            figures["clicks obeyed"].append(all(mask[int(y), int(x)] == polyp for x, y, polyp in clicks))
        for name, box in (("tight box", tight_box(truth)), ("loose box", loosened(tight_box(truth), 0.1, random))):
            start = time.perf_counter()
            mask = outline(box=box).mask  # type: ignore[misc]
            figures["later box, ms"].append(_since(start))
            figures[name].append(dice(mask, truth))
    return {name: float(np.mean(values)) for name, values in sorted(figures.items())}


def _since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


def sam() -> Callable[[np.ndarray], Any]:
    """As its authors advise: for one click the best of three masks, and then the last mask as a further input."""
    from transformers import Sam2Model, Sam2Processor

    model = Sam2Model.from_pretrained(SAM, use_kernels=False).eval()
    processor = Sam2Processor.from_pretrained(SAM)

    @torch.inference_mode()
    def prompt(frame: np.ndarray) -> Callable[..., Any]:
        image = processor(images=frame, return_tensors="pt")
        sizes, embeddings = image["original_sizes"], model.get_image_embeddings(image["pixel_values"])
        last = None

        @torch.inference_mode()
        def outline(box: Box | None = None, clicks: list[Click] | None = None) -> Any:
            nonlocal last
            points: dict[str, Any] = {}
            if clicks:
                points["input_points"] = [[[[click.x, click.y] for click in clicks]]]
                points["input_labels"] = [[[int(click.polyp) for click in clicks]]]
            inputs = processor(**points, input_boxes=box and [[list(box)]], original_sizes=sizes, return_tensors="pt")
            del inputs["original_sizes"]
            ambiguous = len(clicks or ()) == 1
            earlier = last if clicks and not ambiguous else None
            output = model(**inputs, image_embeddings=embeddings, input_masks=earlier, multimask_output=ambiguous)
            last = output.pred_masks[:, :, int(output.iou_scores.argmax())]
            return SimpleNamespace(mask=processor.post_process_masks(last[None], sizes)[0][0, 0].numpy())

        return outline

    return prompt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a labelled folder")
    parser.add_argument("--model", default="accurate")
    arguments = parser.parse_args()
    cases = largest_polyps(arguments.data)
    contenders: dict[str, Any] = {arguments.model: Segmenter.load(arguments.model, device="cpu").prompt}
    if find_spec("transformers"):
        contenders[SAM] = sam()
    print(f"{len(cases)} polyps, {torch.get_num_threads()} threads")
    for name, prompt in contenders.items():
        score(prompt, cases[:1])  # to warm up
        print(name, {figure: round(value, 3) for figure, value in score(prompt, cases).items()}, flush=True)


if __name__ == "__main__":
    main()
