"""Reaching one DICOMweb address safely: credentials, TLS, retries, and errors that quote nothing."""

import os
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.web.guards import is_loopback

USER, PASSWORD, TOKEN = "POLYP_PACS_USER", "POLYP_PACS_PASSWORD", "POLYP_PACS_TOKEN"
_BUSY = (408, 429, 502, 503, 504)
_LONGEST_WAIT = 60

Answer = TypeVar("Answer")


class AccessError(PolypError):
    """The PACS does not let us in, or cannot be trusted. Waiting does not help."""


class UnavailableError(PolypError):
    """The PACS is down or too slow."""


class RefusedError(PolypError):
    """One request failed. Others may not.

    Attributes:
        response: the PACS's answer, if that was the failure.
    """

    def __init__(self, message: str, response: requests.Response | None = None) -> None:
        super().__init__(message)
        self.response = response


class BrokenAnswerError(requests.ConnectionError):
    """An answer ended early without the transport noticing."""


@dataclass(frozen=True)
class Connection:
    """How to reach the PACS.

    Attributes:
        url: the DICOMweb root.
        ca_file: the certificates to trust, in place of the public ones.
        timeout: how many seconds the PACS may be silent.
        retries: how often a request is repeated if the PACS is down, busy or slow.
        allow_http: whether to talk to another machine without TLS.
    """

    url: str
    ca_file: Path | None = None
    timeout: float = 30
    retries: int = 3
    allow_http: bool = False

    def __post_init__(self) -> None:
        # No message repeats a URL that failed here, since it may hold a secret.
        if "@" in self.url:
            raise UsageError(f"Leave the credentials out of the URL, and set {USER} and {PASSWORD}")
        if not re.fullmatch(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^?#\s]*)?", self.url):
            raise UsageError("The URL must be a DICOMweb root with no query, such as https://pacs/dicom-web")
        parts = urlsplit(self.url)
        if parts.scheme == "http" and not (self.allow_http or is_loopback(parts.hostname or "")):
            raise UsageError("Over http, patient data and passwords travel unencrypted. Use https, or --allow-http.")
        if not 0 < self.timeout < float("inf") or self.retries < 0:
            raise UsageError("The timeout must be above 0, and the number of retries 0 or more")
        if self.ca_file:
            try:
                ssl.create_default_context(cafile=self.ca_file)
            except OSError:
                raise UsageError(f"{self.ca_file} is not a file of certificates in PEM form") from None

    def session(self) -> requests.Session:
        session = requests.Session()
        # A proxy from the environment and a redirect would both lead to another address.
        session.trust_env, session.max_redirects = False, 0
        session.verify = str(self.ca_file) if self.ca_file else True
        session.headers["Accept"] = "application/dicom+json"
        user, password, token = (os.environ.get(name, "") for name in (USER, PASSWORD, TOKEN))
        if token:
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise UsageError(f"{TOKEN} must hold the token alone, without spaces")
            session.headers["Authorization"] = f"Bearer {token.strip()}"
        elif user or password:
            session.auth = (os.fsencode(user), os.fsencode(password))  # type: ignore[assignment]
        return session

    def attempt(self, what: str, request: Callable[[], Answer]) -> Answer:
        """Make a request, again and again while the failure may pass.

        Args:
            what: the request, to follow "while" in a message.
        """
        failures = 0
        while True:
            try:
                return request()
            except requests.RequestException as error:
                failure = self._failure(what, error)
                status = getattr(error.response, "status_code", 0)
                if failures == self.retries or not (isinstance(failure, UnavailableError) or status == 500):
                    raise failure from None
                time.sleep(_wait(error.response, failures))
                failures += 1

    def _failure(self, what: str, error: requests.RequestException) -> PolypError:
        """The library's text and the body of the answer are left out: either may quote a patient or a secret."""
        pacs = f"The PACS at {self.url}"
        if isinstance(error, requests.exceptions.SSLError) and "EOF" not in str(error):
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return AccessError(f"{pacs} has a certificate that cannot be verified. Name its CA with --ca-file.")
            return AccessError(f"{pacs} does not accept a TLS connection. Check the scheme and the port.")
        if isinstance(error, requests.TooManyRedirects):
            return AccessError(f"{pacs} redirects to another address, which is not followed. Give the final URL.")
        if isinstance(error, requests.exceptions.InvalidJSONError | requests.exceptions.InvalidURL):
            return RefusedError(f"{pacs} does not answer in DICOMweb's JSON. Check the URL.")
        if isinstance(error, requests.HTTPError) and error.response is not None:
            status = error.response.status_code
            if status in (401, 403):
                advice = f"Check {USER} and {PASSWORD}, or {TOKEN}, and the account's rights."
                return AccessError(f"{pacs} refused the credentials (HTTP {status}) while {what}. {advice}")
            if status not in _BUSY:
                return RefusedError(f"{pacs} answered HTTP {status} while {what}.", error.response)
            trouble = f"is unavailable (HTTP {status})"
        elif isinstance(error, requests.Timeout) or "timed out" in str(error):
            trouble = f"was silent for {self.timeout:g} s"
        else:
            trouble = "could not be reached, or broke off,"
        return UnavailableError(f"{pacs} {trouble} while {what} ({self.retries + 1} tries). Nothing finished is lost.")


def _wait(response: Any, failures: int) -> float:
    asked = "" if response is None else response.headers.get("Retry-After", "")
    return min(int(asked) if asked.isdecimal() else 2**failures, _LONGEST_WAIT)
