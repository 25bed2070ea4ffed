"""Dropping the results of inputs that were deleted, renamed or moved."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from polyp_monai.batch.identity import Identity
from polyp_monai.batch.journal import Journal


def forget_missing(journal: Journal, inputs: Sequence[Path], present: Iterable[Identity]) -> int:
    """Forget the files that are gone from where this batch looks, or from a folder whose files have moved there.

    Any other file that is missing may lie on a drive that is unplugged, so its results stay. Returns how many went.
    """
    missing = [Path(path) for path in journal.names() if Path(path).is_absolute() and not os.path.lexists(path)]
    if not missing:
        return 0
    marks = {mark for one in present if one.stamp for mark in (one.content, tuple(one.stamp))}
    searched = {given.resolve() for given in inputs if given.is_dir()}
    emptied = {given.parent.resolve() for given in inputs if not given.is_dir()}
    for path in missing:
        if journal.identity(str(path)).mark in marks:
            emptied.add(path.parent)
            searched.update(folder for folder in path.parents if not folder.exists())
    gone = [path for path in missing if path.parent in emptied or searched.intersection(path.parents)]
    for path in gone:
        journal.forget(str(path))
    return len(gone)
