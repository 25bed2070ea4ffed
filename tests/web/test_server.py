"""The loopback server and its guards, over real connections."""

from urllib.parse import urlsplit

import pytest
import requests
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from polyp_monai.errors import PolypError, UsageError
from polyp_monai.web.server import serving


def refuse(request):
    raise PolypError("That cannot be done")


@pytest.fixture(scope="module")
def address():
    routes = [Route("/", lambda request: PlainTextResponse("hello"), methods=["GET", "POST"]), Route("/no", refuse)]
    with serving(routes) as address:
        yield address


def test_its_own_page_is_served_and_cannot_be_embedded(address):
    answer = requests.post(address, headers={"Origin": address.rstrip("/")})
    assert (answer.text, urlsplit(address).hostname) == ("hello", "127.0.0.1")
    assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert answer.headers["X-Frame-Options"] == "DENY"
    assert requests.get(address, headers={"Host": "localhost:9000"}).ok


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "[broken"},
    ],
)
def test_other_sites_are_refused(address, headers):
    assert requests.post(address, headers=headers).status_code == 403


def test_errors_are_sentences(address):
    answer = requests.get(f"{address}no")
    assert (answer.status_code, answer.json()) == (400, {"detail": "That cannot be done"})
    with pytest.raises(PolypError, match="is in use"), serving([], urlsplit(address).port):
        pass
    with pytest.raises(UsageError, match="65535"), serving([], 70_000):
        pass


def test_a_port_is_free_again_at_once():
    port = 0
    for _ in range(5):
        with serving([], port) as address:
            port = urlsplit(address).port
            assert requests.get(address).status_code == 404
