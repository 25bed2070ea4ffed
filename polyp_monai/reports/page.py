"""A self-contained HTML page. Its content travels as JSON and reaches the document as text, never as markup."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyp_monai import __version__
from polyp_monai.media.files import write_text

_ASSETS = Path(__file__).parent / "assets"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
<body>
<main></main>
<noscript>This page needs JavaScript. The same results are in the output folder's other files.</noscript>
<footer>
Made by polyp-monai {version}. Research software, not a medical device. This page may show patient images.
</footer>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def render_page(title: str, assets: Sequence[Path], data: dict[str, Any], served: bool = False) -> str:
    """The shared components and styles, then the `.js` and `.css` files in `assets`, which lay out `data`.

    Args:
        served: let the page fetch from the server that it came from. Otherwise it can load nothing at all.
    """
    files = [_ASSETS / "page.css", _ASSETS / "page.js", *assets]
    style = "".join(file.read_text("utf-8") for file in files if file.suffix == ".css")
    script = "".join(file.read_text("utf-8") for file in files if file.suffix == ".js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    loads = "img-src data: blob: 'self'; connect-src 'self'" if served else "img-src data:"
    policy = f"default-src 'none'; {loads}; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    escaped = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return _PAGE.format(title=title, policy=policy, style=style, script=script, data=escaped, version=__version__)


def write_page(path: Path, kind: str, data: dict[str, Any]) -> None:
    """`kind` is `prediction` or `evaluation`, and names the assets that lay out `data`."""
    write_text(path, render_page(f"Polyp {kind} report", sorted(_ASSETS.glob(f"{kind}.*")), data))
