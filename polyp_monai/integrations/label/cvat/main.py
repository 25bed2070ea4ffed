"""CVAT's detector for polyps: a Nuclio function that asks a `polyp-monai label` server. It needs only Python."""

import base64
import json
import os
import urllib.error
import urllib.request
import uuid
from typing import Any

# A frame goes straight to the server, never through a proxy that the container may have inherited.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def handler(context: Any, event: Any) -> Any:
    """CVAT sends an `image` in base64, and perhaps a `threshold` for the confidence."""
    try:
        polyps = find_polyps(base64.b64decode(event.body["image"]))
    except urllib.error.HTTPError as error:
        return _answer(context, error.code, {"detail": error.read().decode(errors="replace")})
    except OSError as error:
        return _answer(context, 502, {"detail": f"The polyp-monai server cannot be reached: {error}"})
    least = float(event.body.get("threshold") or 0)
    shapes = [
        {
            "label": "polyp",
            "type": "polygon",
            "confidence": str(polyp["confidence"]),
            "points": [value + 0.5 for point in polyp["outline"] for value in point],
        }
        for polyp in polyps
        if polyp["confidence"] >= least and len(polyp["outline"]) > 2
    ]
    return _answer(context, 200, shapes)


def find_polyps(image: bytes) -> list[dict[str, Any]]:
    boundary = uuid.uuid4().hex
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="frame.png"\r\n\r\n'
    request = urllib.request.Request(
        f"{os.environ['POLYP_LABEL_URL']}/infer/polyp?output=json",
        data=head.encode() + image + f"\r\n--{boundary}--\r\n".encode(),
        headers={"Content-Type": f"multipart/form-data; boundary={boundary}"},
    )
    with _OPENER.open(request, timeout=55) as response:
        return json.load(response)["polyps"]


def _answer(context: Any, status: int, body: Any) -> Any:
    return context.Response(body=json.dumps(body), headers={}, content_type="application/json", status_code=status)
