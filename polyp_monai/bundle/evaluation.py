"""The parts of `evaluate.yaml`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from polyp_monai.bundle.running import RunningConfig
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.evaluation.scoring import Evaluation, ImageScore
from polyp_monai.evaluation.tables import summary_tables
from polyp_monai.evaluation.unseen import leave_out_trained, list_sets
from polyp_monai.inference.models import StoredModel
from polyp_monai.reports.evaluation import check_folder, write_evaluation
from polyp_monai.resources import BUNDLE, SHIPPED
from polyp_monai.stored.spec import SPEC_IDS, ModelSpec


def model_to_evaluate(running: RunningConfig, model: str | None, bundle_root: str) -> StoredModel:
    """`model`, or else the bundle's own, with the entries of `inference.yaml` that the config holds laid over it."""
    entries = running.entries()
    follows_inference = "inference" in entries
    if model and follows_inference:
        raise UsageError("inference.yaml and --model both say which model to evaluate. Leave one of them out.")
    stored = StoredModel.find(str(model or bundle_root))
    given = {key: running.parser.get_parsed_content(key) for key in (*SPEC_IDS[1:], "weights") if key in entries}
    given = {key: value for key, value in given.items() if value is not None}
    if "network_def" in entries and "training" not in entries:
        given["network_def"] = running.component("network_def")
    config = stored.config | given
    weights = stored.root / "models" / config["weights"]
    name = stored.name
    if stored.root.resolve() == BUNDLE.resolve():
        name = next((one for one in SHIPPED if StoredModel.find(one).weights.name == weights.name), name)
    return replace(stored, name=name, spec=ModelSpec.from_config(config), weights=weights)


class ScoredData:
    """The labelled images that `model` did not train on."""

    def __init__(self, dataset_dir: str | None, model: StoredModel) -> None:
        everything = list_sets([str(dataset_dir)] if dataset_dir else [])
        self.listing = leave_out_trained(everything, [model])
        unreadable = len(self.listing.problems) - len(everything.problems)
        self.left_out = len(everything.samples) - len(self.listing.samples) - unreadable

    def items(self) -> list[dict[str, Any]]:
        return [{"image": str(sample.image), "sample": number} for number, sample in enumerate(self.listing.samples)]


class ScoreFrames:
    """A handler that scores the frames of `data`, then prints and writes what `polyp-monai evaluate` does."""

    def __init__(self, data: ScoredData, model: StoredModel, output_dir: str) -> None:
        self.samples = data.listing.samples
        self.folder = Path(str(output_dir))
        self.evaluation = Evaluation(
            model.name,
            problems=data.listing.problems,
            notes=data.listing.notes,
            threshold=model.spec.threshold,
            detection_threshold=model.spec.detection_threshold,
            left_out=data.left_out,
        )
        check_folder(self.folder)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _score(self, engine: Engine) -> None:
        state: Any = engine.state
        for item, output in zip(state.batch, state.output, strict=True):
            truth = output["label"][0].cpu().numpy() > 0.5
            self.evaluation.scores.append(ImageScore.of(self.samples[item["sample"]], output["pred_result"], truth))

    def _finish(self, engine: Engine) -> None:
        summary = self.evaluation.summary()
        engine.state.metrics["mean_dice"] = summary["mean_dice"]
        write_evaluation(self.folder, self.evaluation, summary)
        print(*summary_tables(summary), sep="\n\n")
        for note in self.evaluation.notes:
            print(f"Note: {note}")
        if self.evaluation.problems:
            raise PolypError("\n".join(["Some files were not scored:", *self.evaluation.problems]))
