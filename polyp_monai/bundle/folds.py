"""Cross-validation: a run for each fold, and the figures of each image under the model that never saw it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException

from polyp_monai.bundle.workflows import training_workflow, user_errors
from polyp_monai.data.samples import Listing
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.evaluation.scoring import Evaluation, evaluate
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.media.files import is_litter, write_text
from polyp_monai.reports.evaluation import write_evaluation
from polyp_monai.training import processes
from polyp_monai.training.mlflow_log import FOLDS_FILE, MlflowStore


def cross_validate(
    data: str | Path, output: str | Path, folds: int, recipes: Sequence[str | Path] = (), **settings: Any
) -> dict[str, Any]:
    """Train `output/fold-1` and so on, and return the out-of-fold summary, which `output/evaluation` holds too.

    A fold is kept from its run's validation as well, so it has no say in which epoch is the best. Repeating the call
    resumes. The other arguments are `train`'s.
    """
    if folds < 2:
        raise UsageError(f"--folds must be at least 2, not {folds}")
    parent = _ParentRun(Path(output), folds)
    pooled = Evaluation(f"{folds} folds")
    for number in range(1, folds + 1):
        print(f"Fold {number} of {folds}", flush=True)
        folder = Path(output) / f"fold-{number}"
        with user_errors():
            workflow = training_workflow(data, folder, recipes, settings | {"fold": [number, folds]})
            if processes.world_size() > 1:
                raise UsageError("--folds trains in one process. Start it without torchrun.")
            run_folder = workflow.parser.get_parsed_content("run_folder")
            parent.open(run_folder.description.config)
            if not run_folder.is_finished():
                workflow.run()
        held_out = Listing([entry.sample for entry in run_folder.description.data.held_out])
        device = run_folder.description.config["accelerator"]
        del workflow, run_folder  # their cache of images, before the next is made
        evaluation = evaluate(Segmenter.load(folder, device=device, backend="torch"), held_out)
        pooled.scores += evaluation.scores
        pooled.left_out += evaluation.left_out
        pooled.notes += [note for note in evaluation.notes if note not in pooled.notes]
    summary = pooled.summary()
    write_evaluation(Path(output) / "evaluation", pooled, summary)
    parent.finish(summary["pooled"])
    return summary


class _ParentRun:
    """The folder above the folds, and the MLflow run whose children they are."""

    def __init__(self, folder: Path, folds: int) -> None:
        self._folder = folder
        self._file = folder / FOLDS_FILE
        self._record: dict[str, Any] = {"folds": folds}
        if self._file.exists():
            self._record = json.loads(self._file.read_bytes())
        elif not all(is_litter(entry.name) for entry in folder.glob("*")):
            raise PolypError(f"{folder} is not empty. A run overwrites nothing: choose another folder.")
        if self._record["folds"] != folds:
            raise PolypError(
                f"{folder} holds {self._record['folds']} folds. Repeat its command, or choose another folder."
            )

    def open(self, config: dict[str, Any]) -> None:
        self._save()
        if config["tracking_enabled"] and "mlflow_run_id" not in self._record:
            with _tracking_errors():
                store = MlflowStore(self._folder)
                run_id = store.create_run(config["experiment"], f"{self._record['folds']} folds")
                store.client.set_terminated(run_id, "SCHEDULED")  # it is a fold that runs, and that can be killed
            self._record["mlflow_run_id"] = run_id
            self._save()

    def finish(self, figures: dict[str, Any]) -> None:
        run_id = self._record.get("mlflow_run_id")
        if not run_id:
            return
        metrics = {}
        for name in ("dice", "sensitivity", "false_alarm_rate"):
            if figures[name] is not None:
                metrics[f"out_of_fold_{name}"] = figures[name]
                for side, bound in zip(("low", "high"), figures[f"{name}_interval"] or (), strict=False):
                    metrics[f"out_of_fold_{name}_{side}"] = bound
        with _tracking_errors():
            store = MlflowStore(self._folder)
            store.log_figures(run_id, metrics, 0)
            store.client.set_terminated(run_id)

    def _save(self) -> None:
        write_text(self._file, json.dumps(self._record) + "\n")


@contextmanager
def _tracking_errors() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise PolypError(
            f"MLflow tracking failed. Check MLFLOW_TRACKING_URI, and repeat the command. {error}"
        ) from error
