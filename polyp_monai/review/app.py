"""The review page and the requests that it makes."""

import json
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from polyp_monai.batch.summaries import lost_stretches
from polyp_monai.errors import PolypError
from polyp_monai.reports.about import batch_facts
from polyp_monai.reports.page import render_page
from polyp_monai.reports.previews import upgraded
from polyp_monai.review import playback
from polyp_monai.review.decisions import Decisions
from polyp_monai.review.export import export_labels
from polyp_monai.review.results import Finding, Results

_ASSETS = [Path(__file__).parent / "assets" / name for name in ("review.css", "player.js", "review.js")]
_LONGEST_REQUEST = 1000


class Review:
    """The routes of one folder's review. Loading the page reads the results again."""

    def __init__(self, folder: Path) -> None:
        self.results = Results(folder)
        self._decisions = Decisions(folder)
        self._decisions.read()  # a damaged file is refused before the server starts
        self._exporting = threading.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("/", self._page),
            Route("/findings/{key}/thumbnail", self._thumbnail),
            Route("/findings/{key}/preview", self._preview),
            Route("/findings/{key}/picture", self._picture),
            Route("/findings/{key}/clip", self._clip),
            Route("/findings/{key}/decision", self._decide, methods=["PUT"]),
            Route("/export", self._export, methods=["POST"]),
        ]

    def _finding(self, request: Request) -> Finding:
        return self.results.find(request.path_params["key"])

    def _page(self, _: Request) -> Response:
        results = self.results = Results(self.results.folder)
        videos = {
            source: {"duration": video["duration"], "lost": lost_stretches(video)}
            for source, video in results.videos.items()
        }
        data = {
            "about": batch_facts(results.about),
            "findings": [asdict(finding) | {"title": finding.title} for finding in results.findings.values()],
            "videos": videos,
            "standings": self._standings(),
            "outdated": len(self._decisions.read().keys() - results.findings.keys()),
            "untracked": sum(not video.get("tracked", True) for video in results.videos.values()),
        }
        return HTMLResponse(render_page("Review of polyp findings", _ASSETS, data, served=True))

    def _standings(self) -> dict[str, Any]:
        """Of the findings about which anything was decided."""
        standings = self._decisions.standings(self.results.findings)
        return {key: standing._asdict() for key, standing in standings.items() if standing.verdict or standing.into}

    def _thumbnail(self, request: Request) -> Response:
        return Response(upgraded(self.results.preview(self._finding(request))), media_type="image/jpeg")

    def _preview(self, request: Request) -> Response:
        return _json(playback.stored_picture(self.results, self._finding(request)))

    def _picture(self, request: Request) -> Response:
        try:
            return _json(playback.sharp_picture(self.results, self._finding(request)))
        except PolypError as error:  # the page still has the stored picture
            return _json({"note": str(error)})

    def _clip(self, request: Request) -> Response:
        """A line of JSON for each frame, so that the page plays while the rest is decoded."""
        frames = playback.clip(self.results, self._finding(request))

        def lines() -> Iterator[str]:
            try:
                yield from (f"{json.dumps(frame)}\n" for frame in frames)
            except (PolypError, OSError) as error:
                yield f"{json.dumps({'note': str(error)})}\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    async def _decide(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LONGEST_REQUEST:
                raise PolypError(f"A decision is at most {_LONGEST_REQUEST} bytes long")
        return await run_in_threadpool(self._save, self._finding(request), body)

    def _save(self, finding: Finding, body: bytes) -> Response:
        try:
            decision = json.loads(body)
        except (RecursionError, ValueError):
            decision = None
        match decision:
            case {"into": str(key)}:
                self._decisions.merge(finding, self.results.find(key))
            case {"verdict": verdict}:
                self._decisions.decide(finding, verdict)
            case _:
                raise PolypError('A decision is JSON with a "verdict", or with the key of a finding under "into"')
        return _json(self._standings())

    def _export(self, _: Request) -> Response:
        with self._exporting:
            export = export_labels(Results(self.results.folder))
        return _json(
            {
                "summary": export.summary,
                "command": export.command,
                "notes": export.notes,
                "problems": export.problems,
            }
        )


def _json(content: Any) -> Response:
    """Starlette's own cannot encode a file name that is not valid Unicode."""
    return Response(json.dumps(content), media_type="application/json")
