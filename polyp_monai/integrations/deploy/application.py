"""A study goes in; DICOM SEG and `findings.json` come out.

The SDK's own loader holds every video in memory and drops damaged files silently, and its volume operator cannot
read endoscopy. So the first operator hands the folder to the product's own batch.
"""

import json
import os
from pathlib import Path
from typing import Any

import torch  # noqa: F401  (before Holoscan, which needs the CUDA runtime that it loads)
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator, OperatorSpec

from polyp_monai.batch.predict import Outcome, predict
from polyp_monai.errors import PolypError
from polyp_monai.inference.segmenter import Segmenter
from polyp_monai.integrations.deploy.findings import collect_findings
from polyp_monai.media.files import write_text


class SegmentStudyOperator(Operator):
    """Segments every endoscopy instance below `study`, and emits the `Outcome`."""

    def __init__(self, fragment: Any, *conditions: Any, segmenter: Segmenter, study: Path, output: Path) -> None:
        self.segmenter, self.study, self.output = segmenter, study, output
        super().__init__(fragment, *conditions, name="segment_study")

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("outcome")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        try:
            outcome: Outcome | PolypError = predict(self.segmenter, [self.study], self.output, dicom_only=True)
        except PolypError as error:
            outcome = error
        op_output.emit(outcome, "outcome")


class WriteFindingsOperator(Operator):
    """Writes `findings.json`. Afterwards, `errors` lists what failed."""

    def __init__(self, fragment: Any, segmenter: Segmenter, output: Path) -> None:
        self.segmenter, self.output = segmenter, output
        self.errors = ["The application ended before it wrote its findings"]
        super().__init__(fragment, name="write_findings")

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("outcome")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        outcome = op_input.receive("outcome")
        if isinstance(outcome, PolypError):
            self.errors = [str(outcome)]
            return
        instances = collect_findings(self.output)
        errors = outcome.errors if instances or outcome.errors else ["The input holds no endoscopy series"]
        document = {
            "model": self.segmenter.fingerprint,
            "instances": instances,
            "errors": errors,
            "skipped": outcome.skipped,
        }
        write_text(self.output / "findings.json", json.dumps(document, indent=1) + "\n")
        self.errors = errors


class PolypApplication(Application):
    """Takes `-i`, `-o` and `-m`, or `HOLOSCAN_INPUT_PATH`, `HOLOSCAN_OUTPUT_PATH` and `HOLOSCAN_MODEL_PATH`."""

    def compose(self) -> None:
        context = Application.init_app_context(self.argv)
        named = "model" in context.args or "HOLOSCAN_MODEL_PATH" in os.environ or Path(context.model_path).exists()
        segmenter = Segmenter.load(_find_bundle(context.model_path) if named else "accurate", throughput=True)
        study, output = Path(context.input_path), Path(context.output_path)
        segment = SegmentStudyOperator(self, CountCondition(self, 1), segmenter=segmenter, study=study, output=output)
        self.writer = WriteFindingsOperator(self, segmenter, output)
        self.add_flow(segment, self.writer)


def _find_bundle(model: str | Path) -> str | Path:
    """The packager puts a model one folder below the path that it passes."""
    below = list(Path(model).glob("*/configs/inference.yaml"))
    return below[0].parents[1] if len(below) == 1 else model
