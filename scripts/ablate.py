"""Train each paper's network and its ablations on the same short budget, and print their validation Dice."""

import argparse
import json
from pathlib import Path

from polyp_monai.bundle.workflows import train

VARIANTS = {
    "MSIRANet": ("full", "without_ma", "without_pma", "without_sara"),
    "CFAPVT": ("full", "without_bridging", "without_enhancement", "without_adaptive"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for architecture, variants in VARIANTS.items():
        for variant in variants:
            run = arguments.output / f"{architecture}-{variant}-{arguments.seed}"
            record = run / "run.json"
            if not (record.exists() and json.loads(record.read_bytes()).get("finished")):
                narrow = {"network_args#widths": [32, 48, 64, 96]} if architecture == "MSIRANet" else {}
                recipes = ["ablation"] if variant == "full" else ["ablation", variant]
                train(arguments.data, run, recipes, architecture=architecture, seed=arguments.seed, **narrow)
            print(f"{architecture} {variant}: {json.loads(record.read_bytes())['summary']['val_dice']:.3f}", flush=True)


if __name__ == "__main__":
    main()
