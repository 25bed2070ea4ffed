import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.data.phantoms import write_phantoms

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
os.environ.pop("MLFLOW_TRACKING_URI", None)
# A background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["POLYP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("POLYP_DATA"):
        pytest.skip("POLYP_DATA is not set")
    return Path(os.environ["POLYP_DATA"])


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "phantoms"
    write_phantoms(folder, 24, first_seed=500)
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run whose model outlines phantoms well. `POLYP_TEST_RUN` names one from earlier, to save time."""
    if earlier := os.environ.get("POLYP_TEST_RUN"):
        return Path(earlier)
    folder = tmp_path_factory.mktemp("trained")
    write_phantoms(folder / "patient-smith", 96)
    train(folder / "patient-smith", folder / "run", ["demo"], epochs=9)
    return folder / "run"


@pytest.fixture(scope="session")
def bundle(run):
    return run / "bundle"


@pytest.fixture(scope="session")
def segmenter(bundle):
    return Segmenter.load(bundle)
