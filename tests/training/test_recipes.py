"""Each recipe must change what runs: the live optimiser, step, transforms and network are compared with its file."""

import pytest
import torch
import yaml

from polyp_monai.bundle.workflows import training_workflow
from polyp_monai.data.phantoms import write_phantoms
from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import find_recipe, recipe_names

SMALL = {"encoder": "pvt_v2_b0", "pretrained": False, "image_size": 32, "epochs": 1, "tracking_enabled": False}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    write_phantoms(folder := tmp_path_factory.mktemp("few"), 10)
    return folder


def live_settings(workflow, spec):
    """The settings as the objects that trained have them."""
    part = workflow.parser.get_parsed_content
    step, run, groups = part("train#step"), part("run_handler"), part("optimizer").param_groups
    _, _, polyp_free, geometry, _, appearance, degradation, _ = part("train#preprocessing").transforms
    rates = {parameter: group.get("initial_lr", group["lr"]) for group in groups for parameter in group["params"]}
    layers = part("network").encoder.layers()
    return {
        "architecture": type(part("network")).__name__,
        "presence": part("network").presence is not None,
        "+network_args": {key: value for key, value in spec.network_args.items() if key not in ("encoder", "presence")},
        "field_of_view": part("cache").field_of_view,
        "batch_size": part("train#dataloader").batch_size,
        "learning_rate": rates[next(part("network").decoder.parameters())],
        "encoder_rate": rates[layers[-1][0]],
        "layer_decay": round(rates[layers[-2][0]] / rates[layers[-1][0]], 6),
        "frozen_layers": sum(not layer[0].requires_grad for layer in layers),
        "weight_decay": max(group["weight_decay"] for group in groups),
        "schedule": run.schedule,
        "average_decay": 0 if run.average.network is run.network else None,
        "val_fraction": len(part("data").validation) / 10,
        "val_interval": part("val_interval"),
        "polyp_free_share": polyp_free.share,
        "transplants": polyp_free.transplants,
        "close_ups": polyp_free.close_ups,
        "frames_per_group": part("frames_per_group"),
        "polyp_free_repeats": part("polyp_free_repeats"),
        "appearance": appearance.strength,
        "degradation": degradation.strength,
        **{name: getattr(step, name) for name in ("scales", "scale_mode", "clip")},
        **{name: getattr(geometry, name) for name in ("flip", "rotate", "zoom")},
    }


@pytest.mark.parametrize("name", sorted(set(recipe_names()) - {"prompt"}))
def test_every_recipe_trains_as_it_says(name, few, tmp_path):
    paper = "cfapvt" if name.endswith(("bridging", "enhancement", "adaptive")) else "msiranet"
    recipes = [paper, name] if name.startswith(("without_", "global_")) else [name]
    deep = {"encoder": "vit_small_patch14_dinov2"} if name == "accurate" else {}  # it freezes all of a small one
    workflow = training_workflow(few, tmp_path, recipes, SMALL | deep)
    decoder = workflow.parser.get_parsed_content("network").decoder
    before = [parameter.detach().clone() for parameter in decoder.parameters()]
    workflow.run()

    stored = StoredModel.find(tmp_path)
    after = stored.load().decoder.parameters()
    assert sum(not torch.equal(old, new) for old, new in zip(before, after, strict=True)) > len(before) / 2
    live = live_settings(workflow, stored.spec)
    live["network_args"] = live["+network_args"]
    said = yaml.safe_load(find_recipe(name).read_bytes())
    said = {key: value for key, value in said.items() if key not in SMALL}
    assert said
    assert {key: live[key] for key in said} == said
