"""The facts at the head of a page: when it was made, from what, and at which operating point."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

_INPUTS_NAMED = 3


def date_in_words(date: str | None = None) -> str:
    """An ISO date, or the present one, in this machine's time zone."""
    moment = datetime.fromisoformat(date) if date else datetime.now()
    return moment.astimezone().strftime("%Y-%m-%d %H:%M %Z")


def inputs_in_words(inputs: Sequence[object]) -> str:
    named = ", ".join(map(str, inputs[:_INPUTS_NAMED]))
    return named if len(inputs) <= _INPUTS_NAMED else f"{named} and {len(inputs) - _INPUTS_NAMED:,} more"


def operating_point(settings: Mapping[str, Any]) -> str:
    """The `threshold`, `detection_threshold` and `tiles`, as far as they are set."""
    parts = []
    if settings.get("threshold"):
        parts.append(f"pixel threshold {settings['threshold']:g}")
    if settings.get("detection_threshold"):
        parts.append(f"detection threshold {settings['detection_threshold']:g}")
    if settings.get("tiles", 1) > 1:
        parts.append(f"{settings['tiles']} tiles")
    return ", ".join(parts)


def batch_facts(about: Mapping[str, Any]) -> dict[str, str]:
    """The head of a page about a folder of results, from its journal's `about`."""
    return {
        "Date": date_in_words(about["date"]) if about.get("date") else "",
        "Input": inputs_in_words(about.get("inputs", [])),
        "Model": about.get("model", ""),
        "Operating point": operating_point(about),
    }
