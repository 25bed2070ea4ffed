"""MLflow's server, MONAI Label and MONAI Deploy, with `realtime`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

from polyp_monai import Segmenter
from scripts.benchmarks.commands import write_stills
from scripts.benchmarks.timing import COMMAND, Row, process, real_frames, typical
from tests.integrations.servers import ask_mlflow, label_client, serving
from tests.support import dicom, save

_SIZES = ((384, 288), (1280, 1024), (3840, 2160))


def integrations(data: Path) -> Iterator[Row]:
    segmenter = Segmenter.load("realtime")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (studies := folder / "studies").mkdir()
        alone = {}
        for width, height in _SIZES:
            made = write_stills(folder / "made", real_frames(data, width, height, 1), 1) / "0.jpg"
            image = made.rename(studies / f"{width}x{height}.jpg")
            alone[image] = typical(segmenter, [image] * 15)

        with serving(
            "polyp-monai", "label", studies, "--model", "realtime", health="/info/", log=folder / "log"
        ) as server:
            client = label_client(server, folder)
            for image, seconds in alone.items():
                asked = typical(lambda name: client.infer("polyp", name, {}), [image.stem] * 15)
                yield Row(f"Label's client, {image.stem}", asked, "`Segmenter` on the file", seconds)

        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        with chdir(folder):
            process(COMMAND, "register", "realtime", "--name", "timed")
        words = ["models", "serve", "-m", "models:/timed/1", "--env-manager", "local"]
        with serving("mlflow", *words, health="/ping", log=folder / "log") as server:
            for image, seconds in alone.items():
                asked = typical(partial(ask_mlflow, server), [image.read_bytes()] * 15)
                yield Row(f"MLflow's server, {image.stem}", asked, "`Segmenter` on the file", seconds)
        del os.environ["MLFLOW_TRACKING_URI"]

        (study := folder / "study").mkdir()
        for number, frame in enumerate(real_frames(data, 1280, 1024, 50)):
            save(dicom(frame), study / str(number))
        plain = process(COMMAND, "predict", study, "-o", folder / "plain", "--model", "realtime")
        deployed = process(COMMAND, "deploy", "-i", study, "-o", folder / "deployed", "-m", "realtime")
        yield Row("`deploy`, 50 DICOM stills of 1280x1024", deployed, "`predict`", plain)
