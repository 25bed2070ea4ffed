"""One function per command. Each imports what it needs, prints, and returns the exit status."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyp_monai.errors import UsageError
from polyp_monai.media.files import write_text

if TYPE_CHECKING:
    from polyp_monai import Segmenter


def _segmenter(arguments: Namespace) -> "Segmenter":
    from polyp_monai import Segmenter

    options = {name: getattr(arguments, name) for name in ("device", "threshold", "tiles", "backend")}
    segmenter = Segmenter.load(arguments.model, throughput=True, **options)
    print(f"Model {segmenter.model.name}, back end {segmenter.backend} on {segmenter.device}", flush=True)
    return segmenter


def _list(label: str, lines: Iterable[str]) -> None:
    for line in lines:
        print(f"{label}: {line}", file=sys.stderr)


def _write_json(path: Path | None, figures: dict[str, Any]) -> None:
    if path:
        write_text(path, json.dumps(figures, indent=2) + "\n")


def predict(arguments: Namespace) -> int:
    from polyp_monai.batch.predict import predict
    from polyp_monai.batch.writer import Options

    options = Options(arguments.probabilities, arguments.overlays, not arguments.no_tracking)
    outcome = predict(_segmenter(arguments), arguments.inputs, arguments.output, options, arguments.coco)
    _list("skipped", outcome.skipped)
    _list("error", outcome.errors)
    print(
        f"{outcome.segmented} file(s) segmented, {outcome.done_earlier} done earlier, {len(outcome.skipped)} skipped, "
        f"{len(outcome.errors)} failed. Open {arguments.output / 'report.html'}"
    )
    return int(bool(outcome.errors) or not outcome.segmented + outcome.done_earlier)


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

    from polyp_monai.bundle.workflows import train

    train(arguments.data, arguments.output, arguments.recipe, **settings)
    return 0


def evaluate(arguments: Namespace) -> int:
    from polyp_monai.evaluation.scoring import evaluate, list_sets
    from polyp_monai.evaluation.tables import summary_tables
    from polyp_monai.reports.evaluation import check_folder, write_evaluation

    listing = list_sets(arguments.data)
    if arguments.output:
        check_folder(arguments.output)
    evaluation = evaluate(_segmenter(arguments), listing)
    summary = evaluation.summary()
    print(*summary_tables(summary), sep="\n\n")
    _write_json(arguments.json, summary)
    if arguments.output:
        write_evaluation(arguments.output, evaluation, summary)
        print(f"\nOpen {arguments.output / 'report.html'}")
    _list("error", evaluation.problems)
    return int(bool(evaluation.problems))


def score(arguments: Namespace) -> int:
    from polyp_monai.evaluation.protocol import METRICS
    from polyp_monai.evaluation.saved_maps import score_maps
    from polyp_monai.evaluation.tables import PROTOCOL_COLUMNS, Table, figure

    figures = score_maps(arguments.predictions, arguments.masks)
    row = [str(figures["n"]), *(figure(figures[name]) for name in (*METRICS, "dice"))]
    print(Table("By the papers' protocol", ["maps", *PROTOCOL_COLUMNS, "Dice at 0.5"], [row]))
    print(f"{figures['masks_without_prediction']} mask(s) had no prediction.")
    if figures["empty_masks"]:
        print(f"{figures['empty_masks']} empty mask(s) were left out: the protocol is undefined on them.")
    _write_json(arguments.json, figures)
    _list("error", figures["problems"])
    return int(bool(figures["problems"]))


def check(arguments: Namespace) -> int:
    from polyp_monai.data.checks import check_data

    report = check_data(arguments.data)
    for label, lines in (("note", report.notes), ("problem", report.problems)):
        for line in lines:
            print(f"{label}: {line}")
    polyp_free = sum(not entry.coverage for entry in report.checked)
    groups = {entry.sample.group for entry in report.checked} - {None}
    print(
        f"{len(report.checked)} usable image(s), {polyp_free} polyp-free, {len(groups)} named group(s), "
        f"{len(report.problems)} problem(s). Fingerprint {report.fingerprint}"
    )
    return int(bool(report.problems))


def export(arguments: Namespace) -> int:
    from polyp_monai.inference.export import export
    from polyp_monai.inference.models import StoredModel

    model = StoredModel.find(arguments.model)
    for kind in arguments.format:
        path, difference = export(model, arguments.output, kind)
        print(f"Wrote {path}; it differs from PyTorch by {difference:.1e}")
    size = model.spec.image_size
    print(f"In: (batch, 3, {size}, {size}) RGB in [0, 1]. Out: logits, for a threshold of {model.spec.threshold}.")
    return 0


def demo(arguments: Namespace) -> int:
    import shlex

    from polyp_monai.cli.main import main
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
        if status := main(words):
            return status
    return 0
