"""The app. MONAI Label looks for a file of this name."""

import tempfile
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from polyp_monai import __version__
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.integrations.label.datastore import StudyFolder
from polyp_monai.integrations.label.tasks import FineTune, MostUncertain, Preannotate, ServedModel

MODEL = "polyp"


class PolypApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.served = ServedModel(conf["model"], Path(conf["runs"]))
        description = "Polyp segmentation in colonoscopy. Research software, not a medical device."
        super().__init__(app_dir, studies, conf, "polyp-monai", description, __version__)

    def init_datastore(self) -> StudyFolder:
        return StudyFolder(self.studies, settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD)

    def init_infers(self) -> dict[str, Any]:
        return {MODEL: Preannotate(self.served)}

    def init_trainers(self) -> dict[str, Any]:
        return {MODEL: FineTune(self.served)}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertain": MostUncertain(self.served), "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Segment a study or an upload. Label itself would open any path on the server that a client names."""
        if request.get("model") != MODEL:
            raise UsageError(f"There is no model {request.get('model')!r}; use {MODEL!r}")
        image = Path(str(request["image"]))
        uploaded = image.is_absolute() and image.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve())
        if not uploaded:
            image = Path(self.datastore().image_path(request["image"]))
        try:
            path, answer = self._infers[MODEL]({**request, "image": str(image)})
        except PolypError:
            if uploaded and "session" not in request:
                image.unlink(missing_ok=True)  # Label deletes an upload only after a good answer
            raise
        label = path
        if path and request.get("save_label") and not uploaded:
            # The model's own mask never becomes a final label, whatever tag is asked for.
            label = self.datastore().save_label(request["image"], path, "original", {"model": answer["model"]})
        return {"label": label, "tag": "original", "file": path, "params": answer}
