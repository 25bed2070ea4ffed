"""The `prompt` recipe, on top of a user's own model."""

import pytest
import torch

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.data.prompts import tight_box
from polyp_monai.errors import UsageError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference import prompt_model
from polyp_monai.inference.models import StoredModel

QUICK = {"tracking_enabled": False, "batch_size": 4}


@pytest.fixture(scope="module")
def prompted(tmp_path_factory, phantoms, bundle):
    return train(phantoms, tmp_path_factory.mktemp("prompted"), ["prompt"], init_from=bundle, epochs=5, **QUICK)


def test_the_model_stays_as_it_was_and_answers_prompts_itself(prompted, bundle, monkeypatch):
    before, after = StoredModel.find(bundle), StoredModel.find(prompted)
    weights = after.load().state_dict()
    assert all(torch.equal(weights[key], value) for key, value in before.load().state_dict().items())
    assert after.spec.image_size == before.spec.image_size
    monkeypatch.delattr(prompt_model, "_shipped")
    frame, truth = make_phantom(2001)
    segmenter = Segmenter.load(prompted)
    assert dice(segmenter(frame).mask, truth) > 0.8
    assert dice(segmenter.prompt(frame)(box=tight_box(truth)).mask, truth) > 0.75


def test_a_fine_tune_drops_the_decoder_that_no_longer_fits(prompted, phantoms, tmp_path):
    tuned = train(phantoms, tmp_path, init_from=prompted, epochs=1, **QUICK)
    assert StoredModel.find(tuned).load().prompter is None


def test_the_decoder_is_never_left_untrained(phantoms, bundle, tmp_path):
    with pytest.raises(UsageError, match="go together"):
        train(phantoms, tmp_path, init_from=bundle, network_args={"prompts": True}, **QUICK)
