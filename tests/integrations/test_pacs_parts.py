"""The parts of `pacs` that need no server."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.errors import UsageError
from polyp_monai.integrations.pacs.connection import BrokenAnswerError, Connection
from polyp_monai.integrations.pacs.multipart import save_part
from polyp_monai.integrations.pacs.selection import date_range

TYPE = 'multipart/related; type="application/dicom"; boundary="a:b"'


def saved(body, size):
    file = io.BytesIO()
    save_part(TYPE, (body[at : at + size] for at in range(0, len(body), size)), file)
    return file.getvalue()


@given(
    st.lists(st.sampled_from([b"\r\n", b"--", b"DICM", b"\0", b"--a:"])).map(b"".join),
    st.sampled_from([b"", b"\r\n", b"preamble\r\n\r\n"]),
    st.sampled_from([b"", b"Content-Type: application/dicom\r\n"]),
    st.integers(1, 50),
)
def test_a_part_comes_out_as_it_went_in(part, preamble, headers, size):
    body = preamble + b"--a:b\r\n" + headers + b"\r\n" + part + b"\r\n--a:b--"
    assert saved(body, size) == saved(body + b"\r\n", size) == part
    with pytest.raises(BrokenAnswerError):
        saved(body[:-size], size)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("20260131", ("20260131", "20260131")),
        ("2026-01-31", ("20260131", "20260131")),
        ("2026-01-01-2026-01-31", ("20260101", "20260131")),
        ("20260101-", ("20260101", "")),
        ("-20260101", ("", "20260101")),
    ],
)
def test_dates(text, days):
    assert date_range(text) == days


@pytest.mark.parametrize("text", ["", "-", "20260231", "31/01/2026", "20260201-20260101"])
def test_a_wrong_date_is_refused(text):
    with pytest.raises(UsageError, match="not a day"):
        date_range(text)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("https://user:secret@pacs.invalid/dicom-web", "POLYP_PACS_USER"),
        ("https://pacs.invalid/dicom-web?key=secret", "no query"),
        ("pacs.invalid:104", "DICOMweb root"),
        ("http://pacs.invalid/dicom-web", "unencrypted"),
    ],
)
def test_an_unsafe_url_is_refused_and_not_repeated(url, words):
    with pytest.raises(UsageError, match=words) as caught:
        Connection(url)
    assert "secret" not in str(caught.value)


def test_a_token_is_sent_as_a_bearer_token(monkeypatch):
    monkeypatch.setenv("POLYP_PACS_TOKEN", "abc.def\n")
    assert Connection("https://pacs.invalid").session().headers["Authorization"] == "Bearer abc.def"
