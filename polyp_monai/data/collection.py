"""From mask folders and exports to samples: one label for each image, and a word on every image that has none."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from polyp_monai.data.choices import Choices, is_background
from polyp_monai.data.exports.entries import Entry, Export
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.folders import NO_MASK, Pairing
from polyp_monai.data.layout import declares_polyp_free, groups_of, locate
from polyp_monai.data.samples import Label, Listing, Sample
from polyp_monai.data.shapes import Boxes, Outlines
from polyp_monai.errors import MediaError

_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.\w{20,}\.\w+")


def polyp_classes(tree: Tree, export: Export, notes: list[str]) -> set[str]:
    used = export.used_classes()
    polyps = tree.choices.polyps_among(export.classes, sorted(used), export.origin)
    others = sorted(name for name in used - polyps if not is_background(name))
    if others or {name.casefold() for name in polyps} - {"polyp"}:
        ignored = f"; {', '.join(others)} as background" if others else ""
        notes.append(f"{export.origin}: {', '.join(sorted(polyps)) or 'no class'} is read as polyp{ignored}")
    return polyps


class Collection:
    """Add masks and exports, the better source first, and then take the `listing`."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._found = Listing()
        self._samples: dict[Path, tuple[str, Sample]] = {}
        self._subfolders: dict[Path, tuple[str, ...]] = {}
        self._faulty: set[Path] = set()
        self._unlabelled: dict[Path, Sample] = {}
        self._exports: list[Export] = []

    def add_pairs(self, pairing: Pairing) -> None:
        for image, mask in pairing.pairs.items():
            self._samples[image] = "masks", self._sample(image, mask, sets=True)
        self._found.problems += [f"{image}: {why}" for image, why in pairing.unclear.items()]
        self._faulty.update(pairing.unclear)

    def add_export(self, export: Export) -> None:
        self._exports.append(export)
        found = self._found
        polyps = polyp_classes(self.tree, export, found.notes)
        found.problems += export.problems
        found.notes += export.notes
        absent, shadowed = [], 0
        for entry in export.entries:
            if not entry.image:
                absent.append(entry)
                continue
            kind, earlier = self._samples.get(entry.image, (export.kind, None))
            if earlier and kind != export.kind and earlier.kind != "boxes":
                shadowed += 1
                self._samples[entry.image] = kind, self._with_split(earlier, entry)
                continue
            try:
                self._add_entry(export, entry, entry.image, export.label(entry, polyps))
            except MediaError as error:
                found.problems.append(str(error))
                self._faulty.add(entry.image)
        if shadowed:
            found.notes.append(f"{export.origin}: {shadowed} image(s) keep the label that they have in another format")
        self._report_absent(export, absent)

    def _add_entry(self, export: Export, entry: Entry, image: Path, label: Path | Label | None) -> None:
        placed_by = image if self.tree.holds(image) else entry.file or export.origin
        sample = self._with_split(self._sample(image, label, sets=False, placed_by=placed_by), entry)
        if entry.subset:
            self._subfolders[image] = ()
        sample = replace(sample, subset=entry.subset or sample.subset, group=entry.group, channels=entry.channels)
        if export.overlapping:
            self._found.overlapping.add(sample.subset)
        kind, earlier = self._samples.get(image, (export.kind, None))
        if not entry.seen and not label:
            self._unlabelled.setdefault(image, sample)
        elif not earlier or (kind != export.kind and sample.kind == "mask"):
            self._samples[image] = export.kind, sample
        elif kind == export.kind:
            if _drawn(earlier.mask) != _drawn(label):
                raise MediaError(
                    f"{entry.origin}: {image} is labelled differently in {earlier.mask or 'another entry'}"
                )
            if earlier.split and sample.split and earlier.split != sample.split:
                raise MediaError(f"{entry.origin}: {image} is in both {earlier.split} and {sample.split}")
            self._samples[image] = kind, earlier if earlier.split else sample

    def _sample(self, image: Path, label: Path | Label | None, sets: bool, placed_by: Path | None = None) -> Sample:
        place = locate(self.tree.title, self.tree.folders_above(placed_by or image), sets)
        self._subfolders[image] = place.subfolders
        return Sample(image, label, place.subset, split=place.split)

    @staticmethod
    def _with_split(sample: Sample, entry: Entry) -> Sample:
        """An export's lists count for more than the names of its folders."""
        if entry.split in (None, sample.split):
            return sample
        return replace(sample, split=entry.split, subset=f"{sample.subset}/{entry.split}")

    def _report_absent(self, export: Export, absent: list[Entry]) -> None:
        if len(absent) == len(export.entries) and absent and not absent[0].problem:
            self._found.problems.append(
                f"{export.origin}: none of its {len(absent)} image(s) is here, such as {absent[0].name}. "
                f"Export it with its images, or name their folder as `images: FOLDER` in {self.tree.choices.path}."
            )
        else:
            self._found.problems += [one.problem or f"{one.origin}: no image has this name" for one in absent]

    def listing(self, pairing: Pairing) -> Listing:
        """Settle the images without a label, among them the pairing's bare ones, and give each sample its group."""
        found = self._found
        known = {*self._samples, *self._faulty, *self._unlabelled}
        self._settle_bare([image for image in pairing.bare if image not in known], pairing)
        self._settle_unlabelled()
        found.problems += [f"{mask}: no image has this name" for mask in pairing.spare if mask not in known]
        found.samples = self._grouped([one for image, (_, one) in self._samples.items() if image not in self._faulty])
        return found

    def _settle_bare(self, images: list[Path], pairing: Pairing) -> None:
        tree = self.tree
        with_masks = {locate(tree.title, tree.folders_above(image)).subset for image in pairing.pairs}
        unlisted = []
        for image in images:
            sample = self._sample(image, None, sets=True)
            beside_masks = sample.subset in with_masks
            if not beside_masks and declares_polyp_free(tree.title, tree.folders_above(image)):
                self._samples[image] = "masks", sample
            elif not self._exports or beside_masks:
                if tree.choices.unlabelled:
                    self._unlabelled[image] = sample
                else:
                    self._found.problems.append(f"{image}: {NO_MASK}")
            elif all(export.lists_images for export in self._exports):
                unlisted.append(image)
            else:
                self._unlabelled[image] = self._sample(image, None, sets=False)
        if unlisted:
            self._found.notes.append(f"{len(unlisted)} image(s) that no export lists are left out: {_some(unlisted)}")

    def _settle_unlabelled(self) -> None:
        tree, choices = self.tree, self.tree.choices
        unsure = {}
        for image, sample in self._unlabelled.items():
            if image in self._samples or image in self._faulty:
                continue
            if declares_polyp_free(tree.title, tree.folders_above(image)):
                self._samples[image] = "", sample
            else:
                unsure[image] = sample
        if not unsure:
            return
        said = f"{len(unsure)} image(s) have no label, such as {_some(list(unsure))}."
        if choices.unlabelled == "polyp-free":
            self._samples |= {image: ("", sample) for image, sample in unsure.items()}
        if choices.unlabelled:
            verdict = "count as polyp-free" if choices.unlabelled == "polyp-free" else "are left out"
            self._found.notes.append(f"{said} They {verdict}, as {choices.path} says.")
        else:
            self._found.problems.append(f"{said} {choices.how_to_settle_unlabelled}")

    def _grouped(self, samples: list[Sample]) -> list[Sample]:
        choices = self.tree.choices
        if choices.group:
            return apply_groups(choices, samples, self._found)
        by_folder = groups_of([self._subfolders[sample.image] for sample in samples])
        copies = defaultdict(list)
        for sample in samples:
            if original := _ROBOFLOW_COPY.fullmatch(sample.image.name):
                copies[f"{sample.subset}/{original[1]}"].append(sample.image)
        # Roboflow's augmented copies of one image must not be validated on each other.
        by_original = {image: name for name, images in copies.items() if len(images) > 1 for image in images}
        groups = (
            one.group or folder or by_original.get(one.image) for one, folder in zip(samples, by_folder, strict=True)
        )
        return [replace(one, group=group) if group else one for one, group in zip(samples, groups, strict=True)]


def apply_groups(choices: Choices, samples: list[Sample], listing: Listing) -> list[Sample]:
    """The samples with the groups that the user's `group` setting gives."""
    grouped = [replace(sample, group=choices.group_of(sample.image)) for sample in samples]
    if choices.group != "none" and (missed := [sample.image for sample in grouped if not sample.group]):
        listing.problems.append(f"{choices.path}: group finds nothing in {len(missed)} name(s): {_some(missed)}")
    return grouped


def _drawn(label: Path | Label | None) -> object:
    """A label, without where it came from."""
    return replace(label, origin="") if isinstance(label, Outlines | Boxes) else label


def _some(paths: list[Path]) -> str:
    return ", ".join(map(str, paths[:3]))
