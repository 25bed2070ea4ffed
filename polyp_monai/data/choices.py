"""What the user says about a data set, in a file beside it, where the data does not say it itself."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from polyp_monai.data.layout import export_folder, words
from polyp_monai.data.manifests import group_name
from polyp_monai.errors import PolypError

CHOICES = "polyp-monai.yaml"
_KEYS = ("data", "images", "polyp_classes", "unlabelled", "group")
_POLYP_WORDS = {
    *("polyp", "polype", "polypen", "polipo", "pólipo", "adenoma", "adenomatous", "hyperplastic", "serrated"),
    *("ssl", "ssa", "ssp", "tsa"),
}
_QUALIFIERS = {
    *("colon", "colonic", "colorectal", "sessile", "pedunculated", "flat", "small", "large", "diminutive", "tubular"),
    *("villous", "tubulovillous", "traditional", "lesion", "neoplastic", "inflammatory", "mask"),
}
_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled", "ignore", "void"}
_NOT_POLYPS = {
    *("instrument", "tool", "snare", "forceps", "forcep", "clip", "needle", "cap", "bubble", "specularity"),
    *("reflection", "glare", "saturation", "contrast", "blur", "artifact", "artefact", "stool", "debris", "blood"),
    *("lumen", "fold", "text", "normal", "normalmucosa", "mucosa", "healthy", "negative", "nopolyp", "nonpolyp"),
    *("notpolyp", "polypfree", "biopsyforceps", "ileocecalvalve", "diverticulum", "diverticula", "ulcer"),
}


@dataclass(frozen=True)
class Choices:
    """The contents of a `polyp-monai.yaml`, which the manual's page on data describes.

    Attributes:
        path: where the file is, or where it should be written.
    """

    path: Path
    data: Path | None = None
    images: Path | None = None
    polyp_classes: tuple[str, ...] | None = None
    unlabelled: str | None = None
    group: str | None = None

    @classmethod
    def find(cls, folder: Path) -> "Choices":
        """Those in the folder, or else in the one above, so that they also hold for one split of an export."""
        for path in (folder / CHOICES, folder.resolve().parent / CHOICES):
            if path.is_file():
                return cls.read(path)
        return cls(export_folder(folder) / CHOICES)

    @classmethod
    def read(cls, path: Path) -> "Choices":
        values = read_yaml(path) or {}
        if not isinstance(values, dict):
            raise PolypError(f"{path} must have lines such as `polyp_classes: [polyp]`, with a space after the colon")
        values = {"unlabelled" if key == "unlabeled" else key: value for key, value in values.items()}
        values = {key: value for key, value in values.items() if value is not None}
        if unknown := [key for key in values if key not in _KEYS]:
            raise PolypError(f"{path}: there is no setting {unknown[0]!r}; there are {', '.join(_KEYS)}")
        if wrong := [key for key, value in values.items() if key != "polyp_classes" and not isinstance(value, str)]:
            raise PolypError(f"{path}: {wrong[0]} must be text, not {values[wrong[0]]!r}; put it in single quotes")
        if values.get("unlabelled") not in (None, "polyp-free", "skip"):
            raise PolypError(f"{path}: unlabelled must be polyp-free or skip, not {values['unlabelled']!r}")
        try:
            re.compile(values.get("group", ""))
        except re.error as error:
            raise PolypError(f"{path}: group must be folder, none or a regular expression ({error})") from None
        for key in {"data", "images"} & set(values):
            values[key] = path.parent / values[key].replace("\\", "/")
            if not values[key].exists():
                raise PolypError(f"{path}: {key} names {values[key]}, which does not exist")
        if (classes := values.get("polyp_classes")) is not None:
            listed = classes if isinstance(classes, list) else str(classes).split(",")
            if not listed:
                raise PolypError(f"{path}: polyp_classes is empty")
            values["polyp_classes"] = tuple(str(name).strip() for name in listed)
        return cls(path, **values)

    @property
    def how_to_settle_unlabelled(self) -> str:
        return (
            "The export does not say whether that means polyp-free or never looked at. "
            f"Write `unlabelled: polyp-free` or `unlabelled: skip` in {self.path}."
        )

    def group_of(self, image: Path) -> str | None:
        """The group that the setting `group` gives this image."""
        if self.group in (None, "none"):
            return None
        if self.group == "folder":
            return group_name(image.absolute().parent.name)
        found = re.search(str(self.group), image.name)
        return group_name(found[min(1, found.re.groups)] or "") if found else None

    def polyps_among(self, declared: Collection[str], used: Collection[str], origin: Path) -> set[str]:
        """The classes of an export that are polyps. Raises unless the user's list or the names settle it."""
        classes = [name for name in dict.fromkeys((*declared, *used)) if not is_background(name)]
        possible = [name for name in classes if name in used and not _is_no_polyp(name)]
        listed = ", ".join(classes)
        if self.polyp_classes is not None:
            wanted = {name.casefold() for name in self.polyp_classes}
            chosen = {name for name in classes if name.casefold() in wanted}
            unknown = wanted - {name.casefold() for name in classes}
            if unknown and set(possible) - chosen:  # a slip of the pen would make polyps polyp-free
                raise PolypError(f"{self.path}: {origin} has no class {min(unknown)!r}; its classes are {listed}")
            return chosen
        unsure = [name for name in possible if not _is_polyp(name)]
        none_fits = used and classes and all(map(_is_no_polyp, classes))
        if (unsure and len(classes) > 1) or none_fits:
            example = json.dumps([name for name in classes if _is_polyp(name)] or classes[:1], ensure_ascii=False)
            raise PolypError(
                f"{origin} has the class(es) {listed}, and it is unclear which are polyps. "
                f"List them in {self.path}, for example `polyp_classes: {example}`."
            )
        return set(possible)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError) as error:
        raise PolypError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def is_background(name: str) -> bool:
    return "".join(words(name)) in _BACKGROUND


def _is_no_polyp(name: str) -> bool:
    joined = "".join(words(name))
    return joined in _NOT_POLYPS or joined.removesuffix("s") in _NOT_POLYPS


def _is_polyp(name: str) -> bool:
    """`sessile polyps` is one. `possible polyp`, `polyp?` and `polypectomy site` are for the user to say."""
    singular = {word.removesuffix("s") if word.removesuffix("s") in _POLYP_WORDS else word for word in words(name)}
    return "?" not in name and bool(singular & _POLYP_WORDS) and singular <= _POLYP_WORDS | _QUALIFIERS
