"""Refusing a prompt that makes no sense."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from polyp_monai.data.prompts import Box, Click
from polyp_monai.errors import UsageError

MAX_CLICKS = 100


def _numbers(values: Any, count: int) -> list[float] | None:
    """`values` as so many finite numbers, or None."""
    if not isinstance(values, Sequence | np.ndarray) or len(values) != count:
        return None
    if not all(isinstance(value, Real | np.bool_) and abs(value) < 1e9 for value in values):  # type: ignore[operator]
        return None
    return [float(value) for value in values]


def check_box(box: Any, width: int, height: int) -> Box:
    """A box that is drawn past the frame's edge ends there."""
    numbers = _numbers(box, 4)
    if numbers is None:
        raise UsageError("A box must be four numbers: left, top, right and bottom")
    left, top = max(numbers[0], 0), max(numbers[1], 0)
    right, bottom = min(numbers[2], width), min(numbers[3], height)
    if right <= left or bottom <= top:
        raise UsageError(f"The box {numbers} (left, top, right, bottom) holds no part of the {width}x{height} frame")
    return left, top, right, bottom


def check_clicks(clicks: Any, width: int, height: int) -> tuple[Click, ...]:
    if len(clicks) > MAX_CLICKS:
        raise UsageError(f"At most {MAX_CLICKS} clicks are taken, not {len(clicks)}")
    checked = []
    for click in clicks:
        numbers = _numbers(click, 3)
        if numbers is None or numbers[2] not in (0, 1):
            raise UsageError("A click must be x, y, and True for polyp or False for not")
        x, y, polyp = numbers
        if not (0 <= x < width and 0 <= y < height):
            raise UsageError(f"The click at x={x:g}, y={y:g} lies outside the {width}x{height} frame")
        checked.append(Click(int(x), int(y), bool(polyp)))
    return tuple(checked)
