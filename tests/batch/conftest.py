import pytest

from tests.support import cli


@pytest.fixture
def predict(bundle, tmp_path):
    return lambda *words, out=tmp_path / "out": cli("predict", *words, "-o", out, "--model", bundle)
