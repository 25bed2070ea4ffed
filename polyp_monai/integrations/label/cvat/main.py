"""CVAT's detector and interactor for polyps: Nuclio functions that ask a `polyp-monai label` server.

They need only Python.
"""

import base64
import json
import os
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any

# A frame goes straight to the server, never through a proxy that the container may have inherited.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def handler(context: Any, event: Any) -> Any:
    """CVAT sends an `image` in base64, and perhaps a `threshold` for the confidence."""
    return _respond(context, detect, event.body)


def interact(context: Any, event: Any) -> Any:
    """CVAT sends an `image`, `pos_points`, `neg_points`, and perhaps the two corners of an `obj_bbox`."""
    return _respond(context, outline, event.body)


def detect(body: dict[str, Any]) -> list[dict[str, Any]]:
    least = float(body.get("threshold") or 0)
    return [
        {
            "label": "polyp",
            "type": "polygon",
            "confidence": str(polyp["confidence"]),
            "points": [value + 0.5 for point in polyp["outline"] for value in point],
        }
        for polyp in _ask("polyp", body["image"], {})["polyps"]
        if polyp["confidence"] >= least and len(polyp["outline"]) > 2
    ]


def outline(body: dict[str, Any]) -> dict[str, Any]:
    """Some releases of CVAT read `mask`, and others `shapes`."""
    prompt = {
        "foreground": body.get("pos_points"),
        "background": body.get("neg_points"),
        "roi": [value for corner in body.get("obj_bbox") or () for value in corner],
        "output": "json",
    }
    mask = _ask("polyp-prompt", body["image"], prompt)["mask"]
    left, top, right, bottom = mask["box"]
    pixels = [index % 2 for index, length in enumerate(mask["runs"]) for _ in range(length)]
    rows = [[0] * mask["width"] for _ in range(mask["height"])]
    for y in range(top, bottom):
        start = (y - top) * (right - left)
        rows[y][left:right] = pixels[start : start + right - left]
    shape = {"type": "mask", "points": [*mask["runs"], left, top, right - 1, bottom - 1], "attributes": []}
    return {"mask": rows, "shapes": [shape] if pixels else []}


def _ask(model: str, image: str, params: dict[str, Any]) -> dict[str, Any]:
    boundary = uuid.uuid4().hex
    head = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="params"\r\n\r\n{json.dumps(params)}\r\n'
        f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="frame.png"\r\n\r\n'
    )
    request = urllib.request.Request(
        f"{os.environ['POLYP_LABEL_URL']}/infer/{model}?output=json",
        data=head.encode() + base64.b64decode(image) + f"\r\n--{boundary}--\r\n".encode(),
        headers={"Content-Type": f"multipart/form-data; boundary={boundary}"},
    )
    with _OPENER.open(request, timeout=55) as response:
        return json.load(response)


def _respond(context: Any, task: Callable[[dict[str, Any]], Any], body: dict[str, Any]) -> Any:
    try:
        status, answer = 200, task(body)
    except urllib.error.HTTPError as error:
        status, answer = error.code, {"detail": error.read().decode(errors="replace")}
    except OSError as error:
        status, answer = 502, {"detail": f"The polyp-monai server cannot be reached: {error}"}
    return context.Response(body=json.dumps(answer), headers={}, content_type="application/json", status_code=status)
