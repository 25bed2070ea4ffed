"""PolypGen and SUN-SEG, in the folders that their publishers give."""

import re
from pathlib import Path

from polyp_monai.data.exports.entries import Entry, Export
from polyp_monai.data.exports.tree import Tree
from polyp_monai.data.layout import split_among

_POLYPGEN_ROLE = re.compile(r"(images|masks)_(C\d|seq\d+)")
_POLYPGEN_NEGATIVE = re.compile(r"seq\d+_neg")
_POLYPGEN_EXTRA = re.compile(r"bbox_(images?_)?(C\d|seq\d+)|imagesAll_positive|dataDetails_PolypGen.*|codes")
_SUN_CASE = re.compile(r"(case\d+)(_\d+)?")
_SUN_EXTRAS = {"Edge", "Scribble", "Polygon", "Classification", "Detection"}


def read_polypgen(tree: Tree) -> list[Export]:
    """Each centre is a set, as are the sequences with and without polyps. A sequence is a group."""
    export = Export("PolypGen", tree.root, overlapping=True)  # some single frames are also in sequences
    entries: dict[tuple[Path, str], Entry] = {}
    for path in tree.pictures():
        folder = (tree.folders_above(path) or (tree.title,))[-1]
        if _POLYPGEN_NEGATIVE.fullmatch(folder):
            entries[path.parent, path.name] = Entry(str(path), path.stem, path, subset="negativeOnly", group=folder)
        elif found := _POLYPGEN_ROLE.fullmatch(folder):
            role, part = found.groups()
            # In C3, `00489_.jpg` has the mask `00489_mask.jpg`.
            name = path.stem.removesuffix("_mask").rstrip("_")
            entry = entries.setdefault((path.parent.with_name(part), name), Entry(str(path), name, seen=False))
            entry.subset, entry.group = ("sequences", part) if part.startswith("seq") else (part, None)
            if twin := entry.image if role == "images" else entry.mask:
                entry.problem = f"{path}: cannot be told from {twin.name}"
            if role == "images":
                entry.image = path
            else:
                entry.origin, entry.mask, entry.seen = str(path), path, True
        else:
            continue
        tree.claim(path)
    export.entries = list(entries.values())
    if not entries:
        return []
    for path in tree.files():
        if any(_POLYPGEN_EXTRA.fullmatch(name) or _POLYPGEN_ROLE.fullmatch(name) for name in tree.folders_above(path)):
            tree.claim(path)
    return [export]


def read_sun_seg(tree: Tree) -> list[Export]:
    """A mask in `GT` has its frame in `Frame`, or still in `SUN-Positive`. The clips of one case are a group."""
    export = Export("SUN-SEG", tree.root, overlapping=True)  # the `Seen` test sets are of cases that are trained on
    found: dict[str, list[tuple[Path, str]]] = {"GT": [], "Frame": [], "SUN-Positive": [], "SUN-Negative": []}
    for path in tree.pictures():
        role, clip = ("", tree.title, *tree.folders_above(path))[-2:]
        if role in found and (named := _SUN_CASE.fullmatch(clip)):
            found[role].append((path, named[1]))
    for path, case in found["SUN-Negative"]:
        export.entries.append(Entry(str(path), path.stem, path, subset="SUN-Negative", group=f"negative-{case}"))
    if found["GT"] and (found["Frame"] or found["SUN-Positive"]):
        frames = {path.with_suffix(""): path for path, _ in found["Frame"]}
        originals = {(case, path.stem): path for path, case in found["SUN-Positive"]}
        for mask, case in found["GT"]:
            frame = frames.get(mask.parents[2] / "Frame" / mask.parent.name / mask.stem)
            above = tree.folders_above(mask)[:-2]
            entry = Entry(str(mask), mask.stem, frame or originals.get((case, mask.stem)), mask=mask, group=case)
            entry.subset, entry.split = "/".join(above) or tree.title, split_among(above)
            export.entries.append(entry)
        tree.claim(*originals.values(), *(mask for mask, _ in found["GT"]))
        tops = {tree.folders_above(mask)[:-2] for mask, _ in found["GT"]}
        extras = {(*top, name) for top in tops for name in _SUN_EXTRAS}
        for path in tree.files():
            folders = tree.folders_above(path)
            if folders in extras or folders[:-1] in extras:
                tree.claim(path)
    return [export] if export.entries else []
