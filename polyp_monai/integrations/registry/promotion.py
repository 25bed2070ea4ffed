"""Moving an alias, if the candidate is no worse than its holder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mlflow
import numpy as np
from numpy.random import RandomState

from polyp_monai.data.checks import read_pair
from polyp_monai.data.polyp_free import edit
from polyp_monai.data.transforms import ShrinkPaird
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.overlap import dice, raises_alarm
from polyp_monai.evaluation.scoring import list_sets
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.masks import read_mask


@dataclass(frozen=True)
class Standing:
    """One version's figures on the gate's data."""

    version: str
    dice: float
    false_alarms: float


@dataclass
class Promotion:
    """What happened to the alias. `standings` lists the candidate and then the holder, if they were measured."""

    moved: bool = True
    standings: list[Standing] = field(default_factory=list)


def promote(name: str, version: str, alias: str, gate: Sequence[Path] = ()) -> Promotion:
    """Point `alias` at `version`. With `gate`, only if its Dice is no lower and its false alarms are no more."""
    client = mlflow.MlflowClient()
    candidate = client.get_model_version(name, version)
    holder = client.get_registered_model(name).aliases.get(alias)
    promotion = Promotion()
    if gate:
        promotion.standings = _measure(name, [version, *([str(holder)] if holder else [])], gate)
        new, old = promotion.standings[0], promotion.standings[-1]
        promotion.moved = new.dice >= old.dice and new.false_alarms <= old.false_alarms
        if client.get_registered_model(name).aliases.get(alias) != holder:
            raise PolypError(f"Someone else moved {name}@{alias} during the comparison. Run it again.")
        figures = {"promoted": float(promotion.moved)}
        for role, standing in zip(("candidate", "holder"), promotion.standings, strict=False):
            figures |= {f"{role}_dice": standing.dice, f"{role}_false_alarms": standing.false_alarms}
        for key, value in {**figures, "holder_version": holder}.items():
            client.set_model_version_tag(name, version, f"gate.{alias}.{key}", str(value))
        if candidate.run_id:
            for key, value in figures.items():
                client.log_metric(candidate.run_id, f"gate_{key}", value)
    if promotion.moved:
        client.set_registered_model_alias(name, alias, version)
    return promotion


def _measure(name: str, versions: list[str], gate: Sequence[Path]) -> list[Standing]:
    """If the data has no polyp-free frame, false alarms are counted on frames from which the polyp is removed."""
    listing = list_sets(gate)
    if listing.problems:
        raise PolypError("\n".join(["The gate's data has problems:", *listing.problems[:10]]))
    with_polyp = sum(bool(one.mask and read_mask(one.mask).any()) for one in listing.samples)
    if not with_polyp:
        raise PolypError("The gate's data holds no polyp, so Dice cannot be compared")
    segmenters = [Segmenter.load(f"models:/{name}/{version}") for version in versions]
    dices, alarms = [], []
    for seed, sample in enumerate(listing.samples):
        frame, truth = read_pair(sample.image, sample.mask)
        if not truth.any():
            alarms.append([raises_alarm(one(frame).mask) for one in segmenters])
            continue
        dices.append([dice(one(frame).mask, truth) for one in segmenters])
        if with_polyp == len(listing.samples):
            square = ShrinkPaird(512, field_of_view=True)({"image": frame, "label": truth})
            if erased := edit(square["image"], square["label"], False, RandomState(seed)):
                alarms.append([raises_alarm(one(erased[0]).mask) for one in segmenters])
    if not alarms:
        raise PolypError("The gate's data needs polyp-free images, so that false alarms can be compared")
    return [
        Standing(*row) for row in zip(versions, *(np.mean(x, axis=0).tolist() for x in (dices, alarms)), strict=True)
    ]
