"""Keeping paths, which can name a patient or a user, out of what leaves the machine."""

import re
from typing import Any

from polyp_monai.resources import SHIPPED
from polyp_monai.stored.remote import is_uri

HIDDEN = "<a path, which is not stored>"
DATA_PATHS = ("dataset_dir", "val_dir", "output_dir")
_HUB_NAME = re.compile(r"(timm|facebook)/[\w.-]+")
_QUOTED_PATH = re.compile(r"""(['"])[^'"]*[/\\][^'"]*[/\\][^'"]*\1""")


def without_paths(config: dict[str, Any]) -> dict[str, Any]:
    """A training config, or its settings, with each path that it spells out replaced."""
    public = _hide_paths(config)
    for key in DATA_PATHS:
        if key in public:
            public[key] = None
    start = config.get("init_from")
    if start and start not in SHIPPED and not is_uri(start):
        public["init_from"] = HIDDEN
    if isinstance(config.get("pretrained"), str):
        public["pretrained"] = HIDDEN
    return public


def _hide_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hide_paths(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_hide_paths(one) for one in value]
    if not isinstance(value, str) or is_uri(value) or _HUB_NAME.fullmatch(value):
        return value
    if value.startswith("$"):
        return _QUOTED_PATH.sub(repr(HIDDEN), value)
    return HIDDEN if "/" in value or "\\" in value else value
