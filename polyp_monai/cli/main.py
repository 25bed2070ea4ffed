"""Argument parsing. Nothing heavy is imported until a command needs it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from polyp_monai import __version__
from polyp_monai.cli import commands, integrations
from polyp_monai.errors import PolypError, UsageError

_MODEL = "accurate (the default), realtime, a bundle folder or models:/NAME@ALIAS"
_DATA = "a folder with images/ and masks/, or a CSV manifest"


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="accurate", help=_MODEL)
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--backend", default="auto", help="auto (the default), torch, openvino, openvino-bf16 or cuda-graph"
    )
    parser.add_argument("--threshold", type=float, help="the probability above which a pixel is polyp")
    parser.add_argument("--tiles", type=int, default=1, metavar="N", help="also look at N times the resolution")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="polyp-monai",
        description="Find and outline polyps in colonoscopy stills and video. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(run=getattr(commands, name, None) or getattr(integrations, name))
        return subparser

    predict = command("predict", "segment stills, video, DICOM and NIfTI")
    predict.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="files or folders")
    predict.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    _add_model_options(predict)
    predict.add_argument("--overlays", action="store_true", help="write outlined pictures and videos")
    predict.add_argument("--probabilities", action="store_true", help="write probability maps")
    predict.add_argument("--coco", action="store_true", help="write coco.json")
    predict.add_argument("--no-tracking", action="store_true", help="judge each video frame alone")

    train = command("train", "train a model and write it as RUN/bundle; repeat the command to resume")
    train.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    train.add_argument("-o", "--output", required=True, type=Path, metavar="RUN")
    train.add_argument(
        "--recipe", action="append", default=[], metavar="NAME", help="built in, or a YAML file; repeatable"
    )
    train.add_argument("--epochs", type=int, metavar="N")
    train.add_argument("--from", dest="init_from", metavar="MODEL", help="fine-tune this model")
    train.add_argument("--encoder", metavar="TIMM_NAME")
    train.add_argument("--pretrained", metavar="false|FILE", help="the encoder's weights; by default, downloaded")
    train.add_argument("--device", dest="accelerator", metavar="DEVICE", help="auto (the default), cpu, cuda or cuda:N")
    train.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of train.yaml")

    evaluate = command("evaluate", "measure a model on labelled data")
    evaluate.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)
    _add_model_options(evaluate)
    evaluate.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    evaluate.add_argument("-o", "--output", type=Path, metavar="OUT", help="write a report and a CSV per image here")

    score = command("score", "score saved prediction maps by the papers' protocol")
    score.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of maps")
    score.add_argument("masks", type=Path, metavar="MASKS", help=f"a folder of masks, {_DATA}")
    score.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")

    check = command("check", "look for faults in labelled data; give several splits to find duplicates among them")
    check.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)

    demo = command("demo", "train, evaluate and predict on generated phantoms")
    demo.add_argument("-o", "--output", type=Path, metavar="OUT", help="by default, a new folder polyp-demo")

    export = command("export", "write the network for other runtimes, checked against PyTorch")
    export.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a folder")
    export.add_argument("--model", default="accurate", help=_MODEL)
    formats = ("onnx", "torchscript", "tensorrt")
    export.add_argument("--format", nargs="+", choices=formats, default=formats[:2], help="by default, the first two")

    register = command("register", "add a model to the MLflow registry at MLFLOW_TRACKING_URI")
    register.add_argument("bundle", metavar="BUNDLE", help="a bundle folder or a shipped model's name")
    promote = command("promote", "point an alias at a registered version")
    promote.add_argument("version", metavar="VERSION")
    for registry in (register, promote):
        registry.add_argument("--name", required=True)
        registry.add_argument("--alias", required=registry is promote)
        gate = "move the alias only if the model is no worse than its holder on this data"
        registry.add_argument("--gate", nargs="+", default=[], type=Path, metavar="DATA", help=gate)

    label = command("label", "annotate with the model's help in MONAI Label")
    label.add_argument("studies", nargs="?", type=Path, metavar="STUDIES", help="a folder of stills")
    label.add_argument("--install", action="store_true", help="create MONAI Label's environment, and stop")
    label.add_argument("--model", default="accurate", help=_MODEL)
    label.add_argument("--runs", type=Path, metavar="DIR", help="where fine-tunes go; by default STUDIES/runs")
    label.add_argument("--host", default="127.0.0.1", help="the server has no login, so think before changing this")
    label.add_argument("--port", type=int, default=8000)
    label.add_argument("--allow-origin", action="append", default=[], metavar="URL", help="let this web page in")

    deploy = command("deploy", "run the MONAI Deploy application on a DICOM study")
    deploy.add_argument("--install", action="store_true", help="create the App SDK's environment, and stop")
    deploy.add_argument("-i", "--input", metavar="DICOM_DIR", help="or set HOLOSCAN_INPUT_PATH")
    deploy.add_argument("-o", "--output", metavar="OUT", help="or set HOLOSCAN_OUTPUT_PATH")
    deploy.add_argument("-m", "--model", help=f"{_MODEL}; or set HOLOSCAN_MODEL_PATH")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when everything was done, 1 when some input failed, and 2 for wrong usage."""
    arguments = build_parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except (PolypError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Stopped. Repeat a train or predict command to continue it.", file=sys.stderr)
        return 130
