"""From format 1, which release 0.2.0 and earlier wrote, to the current one.

Weights and checkpoints are the same in both. The configs have other components, so they are made anew from the
built-in ones and the stored plain values.
"""

from pathlib import Path
from typing import Any

from polyp_monai.resources import BUNDLE, SHIPPED
from polyp_monai.stored.configs import FORMAT, FORMAT_KEY, plain_entries, read_config

_ONCE_FIXED = {"presence": True, "threshold": 0.5, "field_of_view": True}
"""Format 1 stored these when the user had given none. Now they follow the starting model."""
_SHIPPED_HASHES = Path(__file__).with_name("shipped_with_format_1.txt")


def upgrade_config(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A format-1 `train.yaml` or `inference.yaml`, in the current format."""
    current = read_config(BUNDLE, name)
    known = plain_entries(current)
    return current | {key: value for key, value in plain_entries(stored).items() if key in known}


def inherited_hashes(root: Path) -> frozenset[str]:
    """Format 1 has no list of training images. That of the shipped model which it started from is known."""
    if not (root / "configs" / "train.yaml").exists():
        return frozenset()
    start = read_config(root, "train.yaml").get("init_from")
    return frozenset(_SHIPPED_HASHES.read_text().split()) if start in SHIPPED else frozenset()


def upgrade_run_record(record: dict[str, Any]) -> dict[str, Any]:
    """A `run.json` of any format, in the current one."""
    if record.get(FORMAT_KEY) != 1:
        return record
    settings = {key: value for key, value in record["settings"].items() if (key, value) not in _ONCE_FIXED.items()}
    settings |= {"frames_per_group": None, "polyp_free_repeats": 1}
    return record | {FORMAT_KEY: FORMAT, "settings": settings}
