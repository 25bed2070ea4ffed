"""Reading labelled frames to judge models on, without those that the models trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polyp_monai.data.checks import image_hash
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import Listing, Sample, read_sample
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.parallel import thread_map

if TYPE_CHECKING:
    from polyp_monai.inference.findings import Result
    from polyp_monai.inference.models import StoredModel
    from polyp_monai.inference.segmenter import Segmenter


class LabelledFrame(NamedTuple):
    sample: Sample
    pixels: np.ndarray
    truth: np.ndarray


def list_sets(sources: Sequence[str | Path]) -> Listing:
    """The samples of several folders or manifests. Sets that would share a name are told apart by their source."""
    merged = Listing()
    for source in sources:
        listing = find_samples(source)
        taken = {sample.subset for sample in merged.samples}
        merged.problems += listing.problems
        merged.notes += listing.notes
        for sample in listing.samples:
            name = f"{sample.subset} ({source})" if sample.subset in taken else sample.subset
            merged.samples.append(replace(sample, subset=name))
    return merged


class UnseenFrames:
    """The frames of a listing that none of `models` trained on, each decoded once.

    Attributes:
        trained: the samples that were left out so far.
        problems: the listing's, and a sentence for each file that could not be read so far.
    """

    def __init__(self, listing: Listing, models: Sequence["StoredModel"]) -> None:
        self.listing = listing
        self.models = models
        self.trained: list[Sample] = []
        self.problems = list(listing.problems)

    def __iter__(self) -> Iterator[LabelledFrame]:
        for outcome in thread_map(self._read, self.listing.samples):
            if isinstance(outcome, str):
                self.problems.append(outcome)
            elif isinstance(outcome, Sample):
                self.trained.append(outcome)
            else:
                yield outcome

    def _read(self, sample: Sample) -> LabelledFrame | Sample | str:
        try:
            pixels, truth = read_sample(sample)
        except MediaError as error:
            return str(error)
        return sample if self.is_trained(pixels) else LabelledFrame(sample, pixels, truth)

    def is_trained(self, pixels: np.ndarray) -> bool:
        digest = image_hash(pixels)
        return any(model.trained_on(digest) for model in self.models)

    @property
    def notes(self) -> list[str]:
        notes = list(self.listing.notes)
        if self.trained:
            who = "the model" if len(self.models) == 1 else "one of the models"
            notes.append(
                f"Left out {len(self.trained)} image(s) that {who} trained on, such as {self.trained[0].image}"
            )
        for model in self.models:
            if not model.training_hashes:
                notes.append(f"{model.name} has no record of its training images, so it may have trained on these")
        return list(dict.fromkeys(notes))

    def require_unseen(self) -> None:
        """After the last frame, refuse data of which training left nothing to judge on."""
        if len(self.trained) == len(self.listing.samples) > 0:
            raise PolypError(f"All {len(self.trained)} image(s) were trained on, and are left out. Give other data.")


def leave_out_trained(listing: Listing, models: Sequence["StoredModel"]) -> Listing:
    """The samples that can be read and were not trained on, for a caller that decodes them again itself."""
    frames = UnseenFrames(listing, models)
    samples = [frame.sample for frame in frames]
    frames.require_unseen()
    return Listing(samples, frames.problems, frames.notes)


def segment(
    segmenters: Sequence["Segmenter"], frames: Iterable[LabelledFrame]
) -> Iterator[tuple[LabelledFrame, list["Result"]]]:
    """Each frame with every model's result."""
    streams = min(segmenter.streams for segmenter in segmenters)
    return thread_map(lambda frame: (frame, [segmenter(frame.pixels) for segmenter in segmenters]), frames, streams)
