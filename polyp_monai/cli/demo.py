"""The demonstration, which runs other commands in turn."""

import itertools
from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import Commands, add_command
from polyp_monai.errors import UsageError


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, demo, "train, evaluate and predict on generated phantoms")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="by default, a new folder polyp-demo")


def demo(arguments: Namespace) -> int:
    import shlex

    from polyp_monai.data.phantoms import write_phantoms

    names = itertools.chain(["polyp-demo"], (f"polyp-demo-{number}" for number in itertools.count(2)))
    folder = arguments.output or next(Path(name) for name in names if not Path(name).exists())
    if any(folder.glob("*")):
        raise UsageError(f"{folder} is not empty. Choose another folder.")
    print(f"Drawing phantoms in {folder}")
    write_phantoms(folder / "train", 96)
    write_phantoms(folder / "test", 24, first_seed=1000)
    model = ["--model", folder / "run" / "bundle"]
    for step in (
        ["train", folder / "train", "-o", folder / "run", "--recipe", "demo"],
        ["evaluate", folder / "test", *model, "-o", folder / "evaluation"],
        ["predict", folder / "test" / "images", *model, "-o", folder / "prediction", "--overlays"],
    ):
        words = [str(word) for word in step]
        print(f"\n$ polyp-monai {shlex.join(words)}", flush=True)
        step_arguments = arguments.parse(words)
        if status := step_arguments.run(step_arguments):
            return status
    return 0
