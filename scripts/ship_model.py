"""Put a run's weights into the built-in bundle, in half precision: python scripts/ship_model.py RUN accurate"""

import argparse
from collections.abc import Sequence

import torch
from torch import Tensor

from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import BUNDLE, SHIPPED
from polyp_monai.stored.hashes import write_hashes


def weights_to_ship(runs: Sequence[StoredModel]) -> dict[str, Tensor]:
    """The mean of the runs' weights."""
    states = [torch.load(run.weights, weights_only=True) for run in runs]
    weights = {
        key: torch.stack([state[key] for state in states]).mean(dim=0) if value.is_floating_point() else value
        for key, value in states[0].items()
    }
    # Biases and normalisation statistics are few, and a small variance would not survive half precision.
    return {key: value.half() if value.ndim > 1 and value.numel() > 9 else value for key, value in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="several are averaged, and must have started from the same model")
    parser.add_argument("name", choices=SHIPPED)
    arguments = parser.parse_args()
    runs, shipped = [StoredModel.find(run) for run in arguments.runs], StoredModel.find(arguments.name)
    for run in runs:
        if run.spec != shipped.spec:
            config = SHIPPED[arguments.name][-1]
            parser.error(f"First describe {run.name} in the bundle's {config}: {run.spec.as_config()}")
    torch.save(weights_to_ship(runs), shipped.weights)
    write_hashes(BUNDLE, shipped.training_hashes.union(*(run.training_hashes for run in runs)))
    print(f"{shipped.weights}: {shipped.weights.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
