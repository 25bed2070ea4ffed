"""Put a run's weights into the built-in bundle, in half precision: python scripts/ship_model.py RUN accurate"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import BUNDLE, PROMPT_WEIGHTS, SHIPPED
from polyp_monai.stored.hashes import write_hashes
from polyp_monai.stored.tensors import read_tensors

_PROMPTER = "prompter."


def save_halved(weights: dict[str, Tensor], path: Path) -> None:
    """Biases and normalisation statistics are few, and a small variance would not survive half precision."""
    halved = {key: value.half() if value.ndim > 1 and value.numel() > 9 else value for key, value in weights.items()}
    torch.save(halved, path)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


def blended(new: dict[str, Tensor], old: dict[str, Tensor], share: float) -> dict[str, Tensor]:
    """A fine-tune with a share of its starting weights does better on unseen centres than either alone."""
    if not share:
        return new
    return {key: one.lerp(old[key].float(), share) if one.is_floating_point() else one for key, one in new.items()}


def network_of(model: StoredModel) -> tuple[str, dict[str, Any]]:
    """What the weights must fit. A second look has none of its own."""
    return model.spec.architecture, model.spec.without("second_look").network_args


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name", choices=[*SHIPPED, "prompt"])
    keep = "the share of the present weights in the new ones; the run must have started from them"
    parser.add_argument("--keep", type=float, default=0.0, metavar="SHARE", help=keep)
    arguments = parser.parse_args()
    run = StoredModel.find(arguments.run)
    shipped = StoredModel.find("accurate" if arguments.name == "prompt" else arguments.name)
    weights = read_tensors(run.weights)
    if arguments.name == "prompt":
        base = shipped.load().state_dict()
        if not (run.spec.has_prompts and all(torch.allclose(weights[key], base[key]) for key in base)):
            parser.error(f"{run.name} must be trained with --recipe prompt, from the shipped `accurate`")
        own = {key.removeprefix(_PROMPTER): value for key, value in weights.items() if key.startswith(_PROMPTER)}
        save_halved(own, PROMPT_WEIGHTS)
    elif network_of(run) != network_of(shipped):
        parser.error(f"First describe {run.name} in the bundle's {SHIPPED[arguments.name][-1]}: {run.spec.as_config()}")
    else:
        save_halved(blended(weights, read_tensors(shipped.weights), arguments.keep), shipped.weights)
    write_hashes(BUNDLE, shipped.training_hashes | run.training_hashes)


if __name__ == "__main__":
    main()
