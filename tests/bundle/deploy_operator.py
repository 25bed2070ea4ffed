"""MONAI Deploy's stock bundle operator between two small ones. It runs in Deploy's environment: BUNDLE IN OUT"""

import sys

import numpy as np
import torch  # noqa: F401  (before Holoscan, which needs the CUDA runtime that it loads)
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Image, IOType, Operator
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator

bundle, source, target = sys.argv[1:]


class Read(Operator):
    def setup(self, spec):
        spec.output("image")

    def compute(self, op_input, op_output, context):
        op_output.emit(Image(np.load(source)), "image")


class Write(Operator):
    def setup(self, spec):
        spec.input("pred")

    def compute(self, op_input, op_output, context):
        np.save(target, op_input.receive("pred").asnumpy())


class Stock(Application):
    def compose(self):
        segment = MonaiBundleInferenceOperator(
            self,
            app_context=Application.init_app_context([]),
            input_mapping=[IOMapping("image", Image, IOType.IN_MEMORY)],
            output_mapping=[IOMapping("pred", Image, IOType.IN_MEMORY)],
            bundle_path=bundle,
        )
        self.add_flow(Read(self, CountCondition(self, 1)), segment, {("image", "image")})
        self.add_flow(segment, Write(self), {("pred", "pred")})


Stock([]).run()
