"""Every name that the bundle's configs use. Stored bundles depend on these, so they are never renamed."""

from polyp_monai.bundle.inference import (
    RestoreFramed,
    SaveImageMaskd,
    ScoreFrames,
    list_images,
    list_pairs,
    run_evaluator,
)
from polyp_monai.bundle.settings import check_settings, require, root, settings
from polyp_monai.data.augmentation import RandAppearanced, RandGeometryd
from polyp_monai.data.degradation import RandDegraded
from polyp_monai.data.polyp_free import MakePolypFreed, RandPolypFreed
from polyp_monai.data.splits import TrainingData, as_items
from polyp_monai.data.transforms import LoadImageRGBd, PairToTensord, PrepareFramed, ShrinkPaird
from polyp_monai.inference.devices import pick_device
from polyp_monai.inference.models import StoredModel
from polyp_monai.inference.window import FrameInferer
from polyp_monai.training.loss import StructureLoss
from polyp_monai.training.optimization import WeightAverage, create_optimizer
from polyp_monai.training.processes import create_loader, start_processes, stop_processes
from polyp_monai.training.progress import Progress
from polyp_monai.training.run import Run
from polyp_monai.training.start import create_network, describe_model, starting_model
from polyp_monai.training.tracking import Tracking
from polyp_monai.training.trainer import MultiScaleTrainer
from polyp_monai.training.validation import Validate, ValidationScore


def load_weights(network, path):  # type: ignore
    from pathlib import Path

    from polyp_monai.stored import tensors

    tensors.load_weights(network, Path(path))
    import torch

    return network.to(memory_format=torch.channels_last)


__all__ = [
    "FrameInferer",
    "LoadImageRGBd",
    "MakePolypFreed",
    "MultiScaleTrainer",
    "PairToTensord",
    "PrepareFramed",
    "Progress",
    "RandAppearanced",
    "RandDegraded",
    "RandGeometryd",
    "RandPolypFreed",
    "RestoreFramed",
    "Run",
    "SaveImageMaskd",
    "ScoreFrames",
    "ShrinkPaird",
    "StoredModel",
    "StructureLoss",
    "Tracking",
    "TrainingData",
    "Validate",
    "ValidationScore",
    "WeightAverage",
    "as_items",
    "check_settings",
    "create_loader",
    "create_network",
    "create_optimizer",
    "describe_model",
    "list_images",
    "list_pairs",
    "load_weights",
    "pick_device",
    "require",
    "root",
    "run_evaluator",
    "settings",
    "start_processes",
    "starting_model",
    "stop_processes",
]
