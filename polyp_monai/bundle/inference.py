"""The parts of `inference.yaml` and `evaluate.yaml` that lie on either side of the network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Transform

from polyp_monai.batch.inputs import find_inputs
from polyp_monai.batch.journal import refuse_foreign_results
from polyp_monai.data.samples import Listing
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.scoring import Evaluation, ImageScore, list_sets
from polyp_monai.evaluation.tables import summary_tables
from polyp_monai.inference.findings import Result
from polyp_monai.media.stills import write_still
from polyp_monai.media.view import View
from polyp_monai.memory import reusing_memory
from polyp_monai.reports.evaluation import check_folder, write_evaluation


def list_images(dataset_dir: str | None, output_dir: str) -> list[dict[str, str]]:
    """The images in a folder, each with the path that its mask will have."""
    if not dataset_dir:
        return []
    output = Path(str(output_dir))
    files, _ = find_inputs([Path(str(dataset_dir))], output)
    refuse_foreign_results(output)
    return [{"image": file.path, "mask_path": str(output / "masks" / f"{file.name}.png")} for file in files]


def list_pairs(dataset_dir: str | None) -> Listing:
    return list_sets([str(dataset_dir)] if dataset_dir else [])


@reusing_memory()
def run_evaluator(evaluator: Engine) -> None:
    evaluator.run()


class RestoreFramed(Transform):
    """Turn the logits in `pred` into a (1, H, W) mask of 0 and 1 at the frame's size. `result` holds the rest."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        view = View(*data["view"].tolist())
        result = Result.from_logits(data["pred"][0].detach().cpu().numpy(), view, self.threshold)
        return {**data, "pred": torch.from_numpy(result.mask.view(np.uint8))[None], "result": result}


class SaveImageMaskd(Transform):
    """Write the mask in `pred` to `mask_path`, as 0 and 255."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        write_still(Path(data["mask_path"]), data["pred"][0].numpy() > 0)
        return dict(data)


class ScoreFrames:
    """A handler that scores the frames of `listing`, then prints and writes what `polyp-monai evaluate` does."""

    def __init__(self, listing: Listing, model: str, output_dir: str) -> None:
        self.samples, self.folder = listing.samples, Path(str(output_dir))
        self.evaluation = Evaluation(model, problems=listing.problems)
        check_folder(self.folder)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _score(self, engine: Engine) -> None:
        (output,) = engine.state.output  # type: ignore[misc]
        sample = self.samples[engine.state.iteration - 1]
        self.evaluation.scores.append(ImageScore.of(sample, output["result"], output["label"].cpu().numpy()))

    def _finish(self, engine: Engine) -> None:
        summary = self.evaluation.summary()
        engine.state.metrics["mean_dice"] = summary["mean_dice"]
        write_evaluation(self.folder, self.evaluation, summary)
        print(*summary_tables(summary), sep="\n\n")
        if self.evaluation.problems:
            raise PolypError("\n".join(["Some files were not scored:", *self.evaluation.problems]))
