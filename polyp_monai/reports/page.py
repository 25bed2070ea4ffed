"""A self-contained HTML page. Its content travels as JSON and reaches the document as text, never as markup."""

import base64
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyp_monai.media.files import write_text

_ASSETS = Path(__file__).parent / "assets"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>Polyp {kind} report</title>
<style>{style}</style>
<body>
<main></main>
<noscript>This report needs JavaScript. The same results are in the files beside it.</noscript>
<footer>Made by polyp-monai. Research software, not a medical device. This page may show patient images.</footer>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def write_page(path: Path, kind: str, data: dict[str, Any]) -> None:
    """`kind` is `prediction` or `evaluation`, and names the script that lays out `data`."""
    style, common, layout = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "page.js", f"{kind}.js"))
    script = common + layout
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    escaped = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    write_text(path, _PAGE.format(kind=kind, style=style, script=script, digest=digest, data=escaped))


def embedded(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def svg_path(outlines: Iterable[Any], side: int) -> str:
    """Outlines as SVG path data, without the detail that a preview of a frame `side` pixels long cannot show."""
    simplified = (cv2.approxPolyDP(np.array(outline, np.int32), side / 400, True) for outline in outlines)
    return "".join(f"M{' '.join(map(str, points.ravel().tolist()))}Z" for points in simplified)
