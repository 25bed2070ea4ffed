"""A study goes in; DICOM SEG, a structured report and `findings.json` come out.

The SDK's own loader holds every video in memory and drops damaged files silently, and its volume operator cannot
read endoscopy. So the first operator hands the folder to the product's own batch.
"""

import os
from pathlib import Path
from typing import Any

import torch  # noqa: F401  (before Holoscan, which needs the CUDA runtime that it loads)
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator, OperatorSpec

from polyp_monai.batch.predict import Outcome, predict
from polyp_monai.errors import PolypError
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.integrations.findings import collect_instances, remove_findings, write_findings


class SegmentStudyOperator(Operator):
    """Segments every endoscopy instance below `study`, and emits the `Outcome`."""

    def __init__(self, fragment: Any, *conditions: Any, segmenter: Segmenter, study: Path, output: Path) -> None:
        self.segmenter, self.study, self.output = segmenter, study, output
        super().__init__(fragment, *conditions, name="segment_study")

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("outcome")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        try:
            remove_findings(self.output)  # if this run fails, an earlier study's must not pass for its own
            outcome: Outcome | PolypError = predict(self.segmenter, [self.study], self.output, dicom_only=True)
        except PolypError as error:
            outcome = error
        except OSError as error:
            outcome = PolypError(str(error))
        op_output.emit(outcome, "outcome")


class WriteFindingsOperator(Operator):
    """Writes the structured reports and `findings.json`. Afterwards, `errors` lists what failed."""

    def __init__(self, fragment: Any, segmenter: Segmenter, study: Path, output: Path) -> None:
        self.segmenter, self.study, self.output = segmenter, study, output
        self.errors = ["The application ended before it wrote its findings"]
        super().__init__(fragment, name="write_findings")

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("outcome")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        outcome = op_input.receive("outcome")
        if isinstance(outcome, PolypError):
            self.errors = [str(outcome)]
            return
        try:
            self.errors = self._write(outcome)
        except (PolypError, OSError) as error:
            self.errors = [str(error)]

    def _write(self, outcome: Outcome) -> list[str]:
        instances, identities = collect_instances(self.output, self.study)
        errors = outcome.errors if instances or outcome.errors else ["The input holds no endoscopy series"]
        unread = len(outcome.errors) - sum(not instance["complete"] for instance in instances)
        refusals = write_findings(self.output, self.segmenter, instances, identities, errors, outcome.skipped, unread)
        return errors + refusals


class PolypApplication(Application):
    """Takes `-i`, `-o` and `-m`, or `HOLOSCAN_INPUT_PATH`, `HOLOSCAN_OUTPUT_PATH` and `HOLOSCAN_MODEL_PATH`."""

    def compose(self) -> None:
        context = Application.init_app_context(self.argv)
        named = "model" in context.args or "HOLOSCAN_MODEL_PATH" in os.environ or Path(context.model_path).exists()
        segmenter = Segmenter.load(_find_bundle(context.model_path) if named else "accurate", throughput=True)
        study, output = Path(context.input_path), Path(context.output_path)
        segment = SegmentStudyOperator(self, CountCondition(self, 1), segmenter=segmenter, study=study, output=output)
        self.writer = WriteFindingsOperator(self, segmenter, study, output)
        self.add_flow(segment, self.writer)


def _find_bundle(model: str | Path) -> str | Path:
    """The packager puts a model one folder below the path that it passes."""
    below = list(Path(model).glob("*/configs/inference.yaml"))
    return below[0].parents[1] if len(below) == 1 else model
