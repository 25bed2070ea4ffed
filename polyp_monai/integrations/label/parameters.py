"""Refusing what a request asks for and the server would not do, before Label's endpoints see it."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fastapi import BackgroundTasks, Request

from polyp_monai.errors import UsageError
from polyp_monai.integrations.label.formats import EXTENSIONS

MODEL = "polyp"
PROMPT_MODEL = "polyp-prompt"
_INFER_CHOICES: dict[str, tuple[Any, ...]] = {
    "result_extension": EXTENSIONS,
    "result_dtype": ("uint8",),
    "output": ("json", "image", "mask", "all"),
    "save_label": (True, False),
}
_PROMPT_CHOICES: dict[str, tuple[Any, ...]] = {"label": ("polyp",), "slice": (0,), "reset_state": (True, False)}
"""Slicer sends these. There is no state to reset, since every request holds the whole prompt."""
_PROMPTS = ("foreground", "background", "roi")
_BATCH = ("result_extension", "max_batch_size", "max_workers", "save_label", "label_tag")
_LABELS_BATCH_DEFAULTS = ("device", "multi_gpu", "gpus", "logging")
_TRAINING = ("max_epochs", "val_split")


async def check_request(request: Request, after_answer: BackgroundTasks) -> AsyncIterator[None]:
    """A dependency of every route. Label deletes its copy of an upload only after a good answer; this does it else."""
    section = request.url.path.split("/")[1]
    if request.method in ("POST", "PUT"):
        if section in ("train", "activelearning", "batch"):
            _check_task(section, _as_object("The body", await request.body()))
        elif section in ("infer", "datastore", "session"):
            _check_form(section, request.path_params.get("model"), request.query_params, await request.form())
    try:
        yield
    except Exception:
        await after_answer()
        raise


def _as_object(name: str, text: Any) -> dict[str, Any]:
    try:
        values = json.loads(text or "{}")
    except (ValueError, TypeError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise UsageError(f'{name} must be a JSON object, such as {{"name": "value"}}')
    return values


def _refuse_others(values: Mapping[str, Any], *known: str) -> None:
    """Clients send an empty list for clicks that were not made."""
    if others := [
        name for name, value in values.items() if name not in (*known, "client_id") and value not in (None, [])
    ]:
        takes = f"it takes {', '.join(known)}" if known else "it takes none"
        raise UsageError(f"This request does not honour the parameter {others[0][:50]!r}; {takes}")


def _check_choices(values: Mapping[str, Any]) -> None:
    for name, choices in (_INFER_CHOICES | _PROMPT_CHOICES).items():
        if values.get(name) not in (*choices, None):
            raise UsageError(f"{name} must be one of {', '.join(map(json.dumps, choices))}")


def _check_task(section: str, values: dict[str, Any]) -> None:
    if section == "activelearning":
        _refuse_others(values)
        return
    if section == "batch":
        _refuse_others({name: value for name, value in values.items() if name not in _LABELS_BATCH_DEFAULTS}, *_BATCH)
        _check_choices(values)
        if not all(isinstance(values.get(name, 0), int) for name in ("max_batch_size", "max_workers")):
            raise UsageError("max_batch_size and max_workers must be whole numbers")
        return
    own = values.pop(MODEL, {})  # how `POST /train/` addresses one model
    if not isinstance(own, dict):
        raise UsageError(f"{MODEL} must be a JSON object")
    _refuse_others(values | own, *_TRAINING)
    training_settings(values | own)


def training_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Only numbers pass, since a config would run text as an expression."""
    try:
        return {"epochs": int(values.get("max_epochs", 12)), "val_fraction": float(values.get("val_split", 0.2))}
    except (TypeError, ValueError, OverflowError):
        raise UsageError("max_epochs and val_split must be numbers") from None


def _are_numbers(values: Any, *counts: int) -> bool:
    if not isinstance(values, list) or len(values) not in counts:
        return False
    return all(type(value) in (int, float) and abs(value) < 1e9 for value in values)


def _check_prompts(values: Mapping[str, Any]) -> None:
    for name in ("foreground", "background"):
        points = [] if values.get(name) is None else values[name]
        if not (isinstance(points, list) and all(_are_numbers(one, 2, 3) and not any(one[2:]) for one in points)):
            raise UsageError(f"{name} must be a list of points, each [x, y] or [x, y, 0]")
    if values.get("roi") not in (None, []) and not _are_numbers(values["roi"], 4, 6):
        raise UsageError("roi must be [left, top, right, bottom], or the two ends of x, of y and of z")


def _check_form(section: str, model: str | None, query: Mapping[str, str], form: Mapping[str, Any]) -> None:
    _as_object("info", form.get("info"))
    values = _as_object("params", form.get("params"))
    if section == "session" and query.get("uncompress", "false").lower() not in ("false", "0"):
        raise UsageError("A session holds one image, so uncompress is not honoured")
    if section != "infer":
        return
    if model == PROMPT_MODEL:
        _refuse_others(values, *_PROMPTS, *_PROMPT_CHOICES, *_INFER_CHOICES, "label_tag")
        _check_prompts(values)
    elif given := [name for name in _PROMPTS if values.get(name)]:
        raise UsageError(f"Only the model {PROMPT_MODEL!r} honours {given[0]!r}")
    else:
        _refuse_others(values, *_INFER_CHOICES, "label_tag")
    _check_choices(values)
    if form.get("label"):
        raise UsageError("The model does not honour an uploaded label, such as scribbles")
    if not (form.get("file") or query.get("image") or query.get("session_id")):
        raise UsageError("Give an image's id as `image`, or upload it as `file`")
    if query.get("output") == "dicom_seg" or (query.get("output"), values.get("output")) == ("image", "json"):
        raise UsageError(f"The output {query['output']} is not available for this request")
