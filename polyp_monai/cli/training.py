"""The commands that make and export a model."""

from argparse import Namespace
from pathlib import Path

from polyp_monai.cli.shared import DATA_HELP, MODEL_HELP, Commands, add_command
from polyp_monai.errors import UsageError


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, train, "train a model and write it as RUN/bundle; repeat the command to resume")
    parser.add_argument("data", type=Path, metavar="DATA", help=DATA_HELP)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="RUN")
    parser.add_argument(
        "--recipe", action="append", default=[], metavar="NAME", help="built in, or a YAML file; repeatable"
    )
    parser.add_argument("--epochs", type=int, metavar="N")
    parser.add_argument("--folds", type=int, metavar="K", help="cross-validate by group, in K runs")
    parser.add_argument("--from", dest="init_from", metavar="MODEL", help="fine-tune this model")
    parser.add_argument("--encoder", metavar="TIMM_NAME")
    parser.add_argument("--pretrained", metavar="false|FILE", help="the encoder's weights; by default, downloaded")
    parser.add_argument(
        "--device", dest="accelerator", metavar="DEVICE", help="auto (the default), cpu, cuda or cuda:N"
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of train.yaml")

    parser = add_command(commands, upgrade, "copy a model as a bundle of the current format, for MONAI's own tools")
    parser.add_argument(
        "bundle", metavar="BUNDLE", help="a bundle folder, a shipped model's name or models:/NAME@ALIAS"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="NEW_BUNDLE")

    parser = add_command(commands, export, "write the network for other runtimes, checked against PyTorch")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a folder")
    parser.add_argument("--model", default="accurate", help=MODEL_HELP)
    formats = ("onnx", "torchscript", "tensorrt")
    parser.add_argument("--format", nargs="+", choices=formats, default=formats[:2], help="by default, the first two")


def train(arguments: Namespace) -> int:
    import yaml

    flags = ("epochs", "init_from", "encoder", "pretrained", "accelerator")
    settings = {name: getattr(arguments, name) for name in flags if getattr(arguments, name) is not None}
    for assignment in arguments.set:
        try:
            key, value = assignment.split("=", 1)
            settings[key] = yaml.safe_load(value)
        except (ValueError, yaml.YAMLError):
            raise UsageError(f"--set takes KEY=VALUE with a YAML value, not {assignment!r}") from None

    if arguments.folds is None:
        from polyp_monai.bundle.workflows import train

        train(arguments.data, arguments.output, arguments.recipe, **settings)
        return 0

    from polyp_monai.bundle.folds import cross_validate
    from polyp_monai.evaluation.tables import summary_tables

    summary = cross_validate(arguments.data, arguments.output, arguments.folds, arguments.recipe, **settings)
    print("\nOut of fold", *summary_tables(summary), sep="\n\n")
    for note in summary["notes"]:
        print(f"Note: {note}")
    print(f"\nOpen {arguments.output / 'evaluation' / 'report.html'}")
    return 0


def upgrade(arguments: Namespace) -> int:
    from polyp_monai.inference.models import StoredModel

    model = StoredModel.find(arguments.bundle)
    model.load()  # a damaged bundle must not pass for a sound one
    if any(arguments.output.glob("*")):
        raise UsageError(f"{arguments.output} is not empty. Choose another folder.")
    model.copy_to(arguments.output)
    print(f"Wrote {arguments.output}")
    return 0


def export(arguments: Namespace) -> int:
    from polyp_monai.inference.export import export
    from polyp_monai.inference.models import StoredModel

    model = StoredModel.find(arguments.model)
    for kind in arguments.format:
        path, difference = export(model, arguments.output, kind)
        print(f"Wrote {path}; it differs from PyTorch by {difference:.1e}")
    size = model.spec.image_size
    print(f"In: (batch, 3, {size}, {size}) RGB in [0, 1]. Out: logits, for a threshold of {model.spec.threshold}.")
    if model.spec.detection_threshold:
        print(f"Keep only the regions whose highest probability exceeds {model.spec.detection_threshold:.6g}.")
    return 0
