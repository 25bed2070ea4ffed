"""The page of a live session. Pictures are made only when a browser asks for them."""

from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from polyp_monai.errors import PolypError
from polyp_monai.live.session import Session, Shown
from polyp_monai.media.view import View
from polyp_monai.parallel import give_way
from polyp_monai.reports.overlays import draw_unusable
from polyp_monai.reports.page import render_page
from polyp_monai.reports.previews import SMALL, encoded, outlined, preview

_ASSETS = [Path(__file__).with_name(name) for name in ("live.css", "live.js")]
_SIDE = 720
_CHANGING = ("best_frame", "first_time", "last_time")
_SECONDS_TO_WAIT = 0.4


def routes(session: Session, model: str) -> list[Route]:
    def page(_: Request) -> Response:
        data = {"source": session.source.label, "model": model}
        return HTMLResponse(render_page("Polyp live", _ASSETS, data, served=True))

    def status(_: Request) -> Response:
        return JSONResponse(session.status())

    def frame(request: Request) -> Response:
        """Answers as soon as there is a frame other than the one numbered `after`."""
        give_way()
        shown = session.shown_after(_number(request, "after"), _SECONDS_TO_WAIT)
        times = {number: [card[key] for key in _CHANGING] for number, card in session.cards.items()}
        return JSONResponse(session.status() | {"frame": shown and _picture(shown), "finding_times": times})

    def finding(request: Request) -> Response:
        if (card := session.cards.get(_number(request, "number"))) is None:
            raise PolypError("There is no such finding")
        return JSONResponse(card)

    return [Route("/", page), Route("/status", status), Route("/frame", frame), Route("/finding", finding)]


def _number(request: Request, name: str) -> int:
    try:
        return int(request.query_params.get(name, 0))
    except ValueError:
        raise PolypError(f"{name} must be a whole number") from None


def _picture(shown: Shown) -> dict[str, Any]:
    pixels, result = shown.frame.pixels, shown.result
    view = result.view or View.whole(pixels)
    if result.reason:
        jpeg = encoded(draw_unusable(view.crop(pixels), result.reason), view, SMALL)
    else:
        jpeg = preview(pixels, view, _SIDE)
    record = {"width": view.width, "height": view.height, "polyps": [polyp.as_json() for polyp in result.polyps]}
    return outlined(jpeg, record) | {
        "name": "The live picture",
        "count": shown.count,
        "time": float(shown.frame.time or 0),
        "reason": result.reason,
        "in_view": sorted({polyp.finding or 0 for polyp in result.polyps}),
    }
