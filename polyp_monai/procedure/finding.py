"""One polyp over the time of a video."""

import base64
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from polyp_monai.inference.findings import Polyp
from polyp_monai.media.frames import Frame
from polyp_monai.media.view import View


@dataclass(frozen=True, eq=False)
class Sighting:
    """A region that the network saw, with its frame and that frame's field of view."""

    frame: Frame
    view: View | None
    polyp: Polyp

    @property
    def time(self) -> float:
        return float(self.frame.time or 0)


@dataclass(eq=False)
class Finding:
    """Times are in seconds, and frames are given by their numbers.

    Attributes:
        number: from 1, in the order of confirmation.
        confirmed_time: when the evidence sufficed, which is when a live viewer first saw it.
        sightings: in how many frames the network saw it. A frozen picture counts once.
        best: its most confident sighting, which was in `best_frame`.
        appearance, centre: how it last looked and where, by which it is known again.
        picture: that sighting with its pixels, until the finding closes. Memory would grow otherwise.
    """

    number: int
    first_time: float
    first_frame: int
    confirmed_time: float
    last_time: float
    last_frame: int
    sightings: int
    best: Polyp
    best_time: float
    best_frame: int
    appearance: np.ndarray = field(repr=False)
    centre: tuple[float, float] = field(repr=False)
    picture: Sighting | None = field(default=None, repr=False)

    @classmethod
    def starting_with(cls, first: Sighting, number: int, confirmed_time: float, appearance: np.ndarray) -> "Finding":
        return cls(
            number=number,
            first_time=first.time,
            first_frame=first.frame.number,
            confirmed_time=confirmed_time,
            last_time=first.time,
            last_frame=first.frame.number,
            sightings=1,
            best=first.polyp,
            best_time=first.time,
            best_frame=first.frame.number,
            appearance=appearance,
            centre=first.polyp.centre,
            picture=first,
        )

    def add(self, sighting: Sighting) -> None:
        number = sighting.frame.number
        if number > self.last_frame:
            self.sightings += 1
            self.last_time, self.last_frame = sighting.time, number
            self.centre = sighting.polyp.centre
        elif number < self.first_frame:
            self.sightings += 1
            self.first_time, self.first_frame = sighting.time, number
        if sighting.polyp.confidence > self.best.confidence:
            self.best, self.best_time, self.best_frame = sighting.polyp, sighting.time, number
            self.picture = sighting

    def state(self) -> dict[str, Any]:
        """All but the picture, as JSON values."""
        state = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "picture"}
        return state | {"best": pack(self.best), "appearance": self.appearance.tolist()}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Finding":
        values: dict[str, Any] = {**state, "best": unpack(state["best"]), "appearance": np.array(state["appearance"])}
        return cls(**values)


def pack(polyp: Polyp) -> list[Any]:
    return [polyp.box, base64.b64encode(np.packbits(polyp.region).tobytes()).decode(), polyp.confidence, polyp.peak]


def unpack(packed: list[Any]) -> Polyp:
    (left, top, right, bottom), bits, confidence, peak = packed
    region = np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8), count=(right - left) * (bottom - top))
    return Polyp((left, top, right, bottom), region.view(bool).reshape(bottom - top, -1), confidence, peak=peak)
