"""The three things asked of a PACS (PS3.18): search, retrieve and store. Nothing here changes or deletes."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pydicom
import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword

from polyp_monai.errors import UsageError
from polyp_monai.integrations.pacs.connection import Connection, RefusedError
from polyp_monai.integrations.pacs.multipart import save_part
from polyp_monai.media.dicom_privacy import discreet
from polyp_monai.media.files import atomic

UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z.-]{0,127}")
"""Wider than the standard allows, as real UIDs are, and still safe in a path and a URL."""
_MULTIPART = 'multipart/related; type="application/dicom"'
_ALREADY_THERE = (0x0111, 45070)  # the standard's "duplicate SOP instance", and Azure's
_STUDY_FIELDS = ("StudyDate", "AccessionNumber", "NumberOfStudyRelatedInstances")
_SERIES_FIELDS = ("StudyInstanceUID", "StudyDate", "Modality", "NumberOfSeriesRelatedInstances")
_INSTANCE_FIELDS = ("SeriesInstanceUID", "SOPClassUID", "Modality", "Manufacturer")

Match = dict[str, Any]
"""A search result in DICOM JSON."""


class Listed(NamedTuple):
    """An instance as a search describes it. What the PACS does not tell is empty."""

    uid: str
    series: str
    sop_class: str
    modality: str
    manufacturer: str


def value(match: Match, keyword: str) -> str:
    values = match.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or [None]
    return "" if values[0] is None else str(values[0]).strip(" \0")


class Archive:
    """Raises the errors of `connection`."""

    def __init__(self, connection: Connection, page_size: int = 100) -> None:
        if page_size < 1:
            raise UsageError("The page size must be 1 or more")
        self._connection, self._page_size = connection, page_size
        self._root = connection.url.rstrip("/")
        self._more_results = False
        self._session = connection.session()
        self._client = DICOMwebClient(
            self._root,
            self._session,
            callback=self._on_answer,
            chunk_size=1 << 30,  # not every PACS takes a chunked upload
            permissive_uid=True,
            timeout=connection.timeout,
        )
        self._client.set_http_retry_params(retry=False)

    def close(self) -> None:
        self._session.close()

    def _on_answer(self, response: requests.Response, **_: Any) -> None:
        """The client hides the warning, and takes an answer whose type names a charset for a full success."""
        self._more_results = "additional results" in response.headers.get("Warning", "")
        if response.request.method == "POST":
            response.headers["Content-Type"] = response.headers.get("Content-Type", "").partition(";")[0].strip()

    def studies(self, filters: dict[str, str]) -> dict[str, Match]:
        search = partial(self._client.search_for_studies, search_filters=filters, fields=_STUDY_FIELDS)
        return self._every_page("searching for studies", search, "StudyInstanceUID")

    def series(self, filters: dict[str, str]) -> dict[str, Match]:
        search = partial(self._client.search_for_series, search_filters=filters, fields=_SERIES_FIELDS)
        return self._every_page("searching for studies", search, "SeriesInstanceUID")

    def instances(self, study: str) -> list[Listed]:
        search = partial(self._client.search_for_instances, study, fields=_INSTANCE_FIELDS)
        matches = self._every_page(f"listing study {study}", search, "SOPInstanceUID")
        return [Listed(uid, *(value(match, field) for field in _INSTANCE_FIELDS)) for uid, match in matches.items()]

    def absent(self, study: str, uids: set[str]) -> set[str]:
        """Those of the instances just stored that the PACS does not come to list. Some accept what they then drop."""
        for looks in range(self._connection.retries + 1):
            if not uids:
                break
            time.sleep(min(2**looks // 2, 60))
            uids = uids - {instance.uid for instance in self.instances(study)}
        return uids

    def _every_page(self, what: str, search: Callable[..., list[Match]], key: str) -> dict[str, Match]:
        """A PACS may cut a page shorter than asked, with or without a warning, so only an empty one is the last."""
        found: dict[str, Match] = {}
        offset, promised = 0, False
        while True:
            page = self._connection.attempt(what, partial(search, limit=self._page_size, offset=offset)) or []
            if not all(isinstance(match, dict) and value(match, key) for match in page):
                raise RefusedError(f"The PACS answered without UIDs while {what}. Check the URL.")
            known = len(found)
            found.update((value(match, key), match) for match in page)
            if len(found) == known:
                if promised or len(page) == self._page_size > 1:
                    raise RefusedError(f"The PACS withholds further results while {what}. Narrow the search.")
                return found
            offset, promised = offset + len(page), self._more_results

    def fetch(self, study: str, instance: Listed, path: Path) -> None:
        """Save an instance, as it is stored if the PACS allows that, and otherwise in the default transfer syntax."""
        url = f"{self._root}/studies/{study}/series/{instance.series}/instances/{instance.uid}"
        what = f"fetching instance {instance.uid}"
        try:
            self._connection.attempt(what, partial(self._download, url, f"{_MULTIPART}; transfer-syntax=*", path))
        except RefusedError as error:
            if getattr(error.response, "status_code", 0) not in (400, 406):
                raise
            self._connection.attempt(what, partial(self._download, url, _MULTIPART, path))

    def _download(self, url: str, accept: str, path: Path) -> None:
        timeout = self._connection.timeout
        with self._session.get(url, headers={"Accept": accept}, stream=True, timeout=timeout) as response:
            response.raise_for_status()
            with atomic(path) as unfinished, unfinished.open("w+b") as file:
                save_part(response.headers.get("Content-Type", ""), response.iter_content(1 << 20), file)

    def store(self, study: str, path: Path) -> None:
        """Send one object, so that a refusal concerns that one alone."""
        with discreet(f"{path}: is damaged"):
            dataset = pydicom.dcmread(path)
        try:
            answer = self._connection.attempt(
                f"storing {path}", partial(self._client.store_instances, [dataset], study)
            )
        except RefusedError as error:
            answer = _store_answer(error.response)
            if not answer.get("FailedSOPSequence"):
                raise
        for failed in answer.get("FailedSOPSequence") or ():
            if (reason := int(failed.get("FailureReason") or 0)) not in _ALREADY_THERE:
                raise RefusedError(f"The PACS did not store {path} (failure reason {reason:04X}H).")


def _store_answer(response: requests.Response | None) -> Dataset:
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        return Dataset.from_json(response.json())  # type: ignore[union-attr]
    return Dataset()
