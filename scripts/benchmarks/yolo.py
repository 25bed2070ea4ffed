"""YOLO26n-seg with random weights, as a reference. Ultralytics is AGPL, so it is used only if you have installed it."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from polyp_monai import Segmenter
from scripts.benchmarks.timing import Row, average, mixed_frames


def against_yolo(data: Path) -> Iterator[Row]:
    """With random weights YOLO finds nothing and draws no mask, which favours it."""
    if not find_spec("ultralytics"):
        print("Unmeasured: Ultralytics is not installed.")
        return
    frames = mixed_frames(data, 1280, 1024)
    ours = average(Segmenter.load("realtime", device="cpu"), frames)  # it also imports OpenVINO without its telemetry
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=scratch)
        from ultralytics import YOLO

        YOLO("yolo26n-seg.yaml").save(weights := Path(scratch) / "yolo.pt")
        models = {"eager": YOLO(weights), "OpenVINO": YOLO(YOLO(weights).export(format="openvino"), task="segment")}
        for name, model in models.items():
            theirs = average(partial(model.predict, device="cpu"), frames)
            yield Row("`realtime`, 1280x1024", ours, f"YOLO26n-seg at 640 px, {name}", theirs)
