"""Times each feature through each interface, and prints the tables of docs/performance.md. Run it on a quiet machine.

python -m scripts.benchmark DATA [--only SECTION ...]
"""

import argparse
from pathlib import Path

import torch

from scripts.benchmarks import commands, models, servers, training, yolo

SECTIONS = {
    "models": models.shipped_models,
    "yolo": yolo.against_yolo,
    "networks": models.paper_networks,
    "runtimes": models.runtimes,
    "predict": commands.prediction,
    "start": commands.start_up,
    "score": commands.scoring,
    "servers": servers.integrations,
    "training": training.epoch,
    "gpu": training.gpu,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/, test/, polypgen/ and pranet-maps/")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    arguments = parser.parse_args()
    print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    for name in arguments.only:
        print(f"\n## {name}\n\n| Case | Ours | Reference | Its time | Speed ratio |\n|---|---|---|---|---|")
        for row in SECTIONS[name](arguments.data):
            print(row, flush=True)


if __name__ == "__main__":
    main()
