"""Every name that the bundle's configs use. Stored bundles depend on these, so changing one is a new format."""

from typing import NoReturn

from polyp_monai.bundle.evaluation import ScoredData, ScoreFrames, model_to_evaluate
from polyp_monai.bundle.prediction import (
    RestoreFramed,
    SaveImageMaskd,
    WidthFirstd,
    list_images,
    run_evaluator,
    with_weights,
)
from polyp_monai.bundle.running import RunningConfig, read_sibling
from polyp_monai.bundle.settings import check_config, require
from polyp_monai.bundle.training import describe_run, own_network
from polyp_monai.data.augmentation import RandAppearanced, RandGeometryd
from polyp_monai.data.cache import PairCache
from polyp_monai.data.degradation import RandDegraded
from polyp_monai.data.polyp_free import MakePolypFreed, RandPolypFreed
from polyp_monai.data.prompt_windows import RandPromptWindowd
from polyp_monai.data.training_data import TrainingData
from polyp_monai.data.transforms import LoadImageRGBd, PrepareFramed, ResizePaird, ShrinkPaird
from polyp_monai.inference.devices import pick_device
from polyp_monai.inference.window import FrameInferer
from polyp_monai.training.folder import RunFolder
from polyp_monai.training.loss import StructureLoss
from polyp_monai.training.mlflow_log import MlflowLog
from polyp_monai.training.optimization import create_optimizer
from polyp_monai.training.processes import (
    start_processes,
    stop_processes,
    training_loader,
    validation_loader,
    wrap_network,
)
from polyp_monai.training.prompt_step import PromptStep
from polyp_monai.training.run import Run
from polyp_monai.training.start import (
    create_network,
    describe_model,
    has_presence_head,
    prepare_network,
    starting_model,
    working_size,
)
from polyp_monai.training.step import MultiScaleStep
from polyp_monai.training.validation import ValidationScore

__all__ = [
    "FrameInferer",
    "LoadImageRGBd",
    "MakePolypFreed",
    "MlflowLog",
    "MultiScaleStep",
    "PairCache",
    "PrepareFramed",
    "PromptStep",
    "RandAppearanced",
    "RandDegraded",
    "RandGeometryd",
    "RandPolypFreed",
    "RandPromptWindowd",
    "ResizePaird",
    "RestoreFramed",
    "Run",
    "RunFolder",
    "RunningConfig",
    "SaveImageMaskd",
    "ScoreFrames",
    "ScoredData",
    "ShrinkPaird",
    "StructureLoss",
    "TrainingData",
    "ValidationScore",
    "WidthFirstd",
    "check_config",
    "create_network",
    "create_optimizer",
    "describe_model",
    "describe_run",
    "has_presence_head",
    "list_images",
    "model_to_evaluate",
    "own_network",
    "pick_device",
    "prepare_network",
    "read_sibling",
    "require",
    "run_evaluator",
    "start_processes",
    "starting_model",
    "stop_processes",
    "training_loader",
    "validation_loader",
    "with_weights",
    "working_size",
    "wrap_network",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"polyp_monai.bundle has no {name!r}. If the config is from release 0.2.0 or earlier, "
        "run: polyp-monai upgrade BUNDLE -o NEW_BUNDLE"
    )
