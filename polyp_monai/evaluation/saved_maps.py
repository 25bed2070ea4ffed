"""Scoring anybody's saved prediction maps."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.data.folders import pair_by_name, pictures
from polyp_monai.data.pairing import find_masks, read_truth
from polyp_monai.data.samples import Sample
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.evaluation import protocol
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.masks import read_plane
from polyp_monai.media.pixels import reading, to_rgb
from polyp_monai.parallel import thread_map


def score_maps(predictions: Path, masks: Path) -> dict[str, Any]:
    """Score each map in `predictions` against the mask of the same name, by the papers' protocol.

    Args:
        masks: a folder of masks, a data folder or a manifest.
    """
    if not predictions.is_dir():
        raise PolypError(f"{predictions} is not a folder")
    maps = {path.relative_to(predictions): path for path in pictures(predictions)}
    pairs, problems, spare = pair_by_name(maps, find_masks(masks))
    outcomes = list(thread_map(lambda pair: _score(*pair), pairs.items()))
    problems += [outcome for outcome in outcomes if isinstance(outcome, str)]
    scored = [outcome for outcome in outcomes if isinstance(outcome, tuple)]
    if not scored:
        raise PolypError("\n".join([f"No map in {predictions} could be scored against {masks}.", *problems[:5]]))
    return {
        "n": len(scored),
        **protocol.summarize([score for score, _ in scored]),
        "dice": float(np.mean([plain for _, plain in scored])),
        "masks_without_prediction": len(spare),
        "empty_masks": outcomes.count(None),
        "problems": problems,
    }


def _score(map_path: Path, mask: Path | Sample) -> tuple[protocol.ProtocolScore, float] | str | None:
    """The scores, or why there are none. None for an empty mask, on which the protocol is undefined."""
    try:
        truth = read_truth(mask)
        with reading(map_path):
            plane = read_plane(map_path)
            saved = plane if plane.ndim == 2 and plane.dtype == np.uint8 else to_rgb(plane).max(axis=2)
    except MediaError as error:
        return str(error)
    if not truth.any():
        return None
    if saved.max() == 1:
        saved = saved * 255
    if saved.shape != truth.shape:
        if saved.shape == truth.shape[::-1]:
            return f"{map_path}: its width and height are its mask's, swapped; it may be transposed"
        saved = cv2.resize(saved, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return protocol.score_map(saved, truth), dice(saved > 127, truth)
