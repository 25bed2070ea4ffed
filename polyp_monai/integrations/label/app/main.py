"""The app. MONAI Label looks for a file of this name."""

import tempfile
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from polyp_monai import __version__
from polyp_monai.errors import UsageError
from polyp_monai.integrations.label.datastore import MODELS_TAG, StudyFolder
from polyp_monai.integrations.label.grids import as_readable
from polyp_monai.integrations.label.parameters import MODEL, PROMPT_MODEL
from polyp_monai.integrations.label.prompting import Prompted
from polyp_monai.integrations.label.served import ServedModel
from polyp_monai.integrations.label.tasks import FineTune, MostUncertain, Preannotate


class PolypApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.served = ServedModel(conf["model"], Path(conf["runs"]))
        description = "Polyp segmentation in colonoscopy. Research software, not a medical device."
        super().__init__(app_dir, studies, conf, "polyp-monai", description, __version__)

    def init_datastore(self) -> StudyFolder:
        return StudyFolder(self.studies, self.served.runs, settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD)

    def init_infers(self) -> dict[str, Any]:
        return {MODEL: Preannotate(self.served), PROMPT_MODEL: Prompted(self.served)}

    def init_trainers(self) -> dict[str, Any]:
        return {MODEL: FineTune(self.served)}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertain": MostUncertain(self.served), "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Segment a study or an upload. Label itself would open any path on the server that a client names."""
        if request.get("model") not in self._infers:
            raise UsageError(f"There is no model {request.get('model')!r}; use {MODEL!r} or {PROMPT_MODEL!r}")
        image = Path(str(request["image"]))
        uploaded = image.is_absolute() and image.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve())
        if not uploaded:
            image = self.datastore().image_path(request["image"])
        with tempfile.TemporaryDirectory() as scratch:
            image = as_readable(image, Path(scratch))
            path, answer = self._infers[request["model"]]({**request, "image": str(image)})
        label = path
        if path and request.get("save_label") and not uploaded:
            # The model's own mask never becomes a final label, whatever tag is asked for.
            label = self.datastore().save_label(request["image"], path, MODELS_TAG, {"model": answer["model"]})
        return {"label": label, "tag": MODELS_TAG, "file": path, "params": answer}

    def batch_infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Slicer opens the saved masks, and only a label map can tell it the image's grid.

        Label would deal the images out to the GPUs, and fail where there is none.
        """
        return super().batch_infer({"result_extension": ".nrrd", **request, "multi_gpu": False}, datastore)

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        """Without the image's path; see `StudyFolder.get_image_info`."""
        sample = super().next_sample(request)
        sample.pop("path", None)
        return sample
