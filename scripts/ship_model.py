"""Put a run's weights into the built-in bundle, in half precision: python scripts/ship_model.py RUN accurate"""

import argparse

import torch

from polyp_monai.inference.models import SHIPPED, StoredModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name", choices=SHIPPED)
    parser.add_argument("--margin", type=float, default=0, help="lower the presence head's logit by this much")
    arguments = parser.parse_args()
    trained, shipped = StoredModel.find(arguments.run), StoredModel.find(arguments.name)
    if trained.spec != shipped.spec:
        parser.error(
            f"First describe the model in the bundle's {SHIPPED[arguments.name][-1]}: {trained.spec.as_config()}"
        )
    weights = torch.load(trained.weights, weights_only=True)
    weights["presence.judge.3.bias"] -= arguments.margin
    # Biases and normalisation statistics are few, and a small variance would not survive half precision.
    halved = {key: value.half() if value.ndim > 1 and value.numel() > 9 else value for key, value in weights.items()}
    torch.save(halved, shipped.weights)
    print(f"{shipped.weights}: {shipped.weights.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
