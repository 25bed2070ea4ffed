"""MONAI's own tools on our bundles, with none of our adapters in between."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import monai.bundle
import nrrd
import numpy as np
import pytest
import requests
import torch
from PIL import Image

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.integrations.environments import DEPLOY, LABEL
from polyp_monai.resources import BUNDLE
from tests.integrations.servers import serving

FRAME = np.pad(make_phantom(2001, width=330, height=210)[0], ((10, 0), (90, 0), (0, 0)))


@pytest.mark.parametrize("options", [{}, {"workflow_type": "inference"}])
def test_load_gives_the_network_with_its_weights(bundle, options):
    network = monai.bundle.load(bundle.name, bundle_dir=bundle.parent, device="cpu", **options)
    image = torch.rand(1, 3, 96, 96)
    assert torch.allclose(network.eval()(image), StoredModel.find(bundle).load().eval()(image), atol=1e-4)


@pytest.mark.skipif(not (LABEL.path("purelib") / "monailabel").is_dir(), reason="run make setup")
def test_labels_stock_app_gives_segmenters_mask(bundle, segmenter, tmp_path):
    app = shutil.copytree(LABEL.folder / "monailabel/sample-apps/monaibundle", tmp_path / "app")
    shutil.copytree(bundle, app / "model/polyp")
    (tmp_path / "studies").mkdir()
    Image.fromarray(FRAME).save(tmp_path / "studies/frame.png")
    # With the default zoo_source, the app asks the zoo for its list of bundles.
    conf = {"models": "polyp", "zoo_source": "ngc", "sam2": "false", "skip_trainers": "true"}
    words = ["-m", "monailabel.main", "start_server", "--app", app, "--studies", "studies", "--host", "127.0.0.1"]
    words += [word for pair in conf.items() for word in ("--conf", *pair)]
    with serving(LABEL.python(), *words, health="/info/", log=tmp_path / "log") as server:
        assert requests.get(f"{server.url}/info/", timeout=60).json()["models"]["polyp"]["labels"] == {"polyp": 1}
        url = f"{server.url}/infer/polyp?image=frame&output=image"
        as_png = requests.post(url, timeout=120)
        as_nrrd = requests.post(url, data={"params": json.dumps({"result_extension": ".nrrd"})}, timeout=120)
    assert as_png.ok, (tmp_path / "log").read_text()[-3000:]
    (tmp_path / "mask.nrrd").write_bytes(as_nrrd.content)
    expected = segmenter(FRAME).mask
    assert expected.any()
    for mask in (np.asarray(Image.open(io.BytesIO(as_png.content))), nrrd.read(str(tmp_path / "mask.nrrd"))[0].T):
        assert dice(mask > 0, expected) >= 0.99


@pytest.mark.skipif(not (DEPLOY.path("purelib") / "holoscan").is_dir(), reason="run make setup")
def test_deploys_stock_operator_gives_segmenters_mask(bundle, segmenter, tmp_path):
    np.save(tmp_path / "frame.npy", FRAME)
    command = [DEPLOY.python(), Path(__file__).with_name("deploy_operator.py"), bundle, "frame.npy", "mask.npy"]
    with_stack = ["bash", "-c", 'ulimit -s 32768; exec "$@"', "bash", *command]
    done = subprocess.run(with_stack, cwd=tmp_path, env=os.environ, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    expected = segmenter(FRAME).mask
    assert expected.any()
    assert dice(np.load(tmp_path / "mask.npy") > 0, expected) >= 0.99


@pytest.mark.parametrize("name", ["built in", "realtime", "trained"])
def test_the_model_zoos_checks(name, bundle, tmp_path):
    """Those of its ci/verify_bundle.py, but for the metadata's schema, which it downloads."""
    root = {"built in": BUNDLE, "trained": bundle}.get(name, tmp_path / "copy")
    if name == "realtime":
        StoredModel.find(name).copy_to(root)
    assert all((root / path).is_file() for path in ("LICENSE", "models/model.pt", "docs/README.md"))
    metadata = json.loads((root / "configs/metadata.json").read_text())
    assert metadata["version"] in metadata["changelog"]
    size = StoredModel.find(root).spec.image_size
    assert metadata["network_data_format"]["inputs"]["image"]["spatial_shape"] == [size, size]

    files = {"config_file": str(root / "configs/inference.yaml"), "meta_file": str(root / "configs/metadata.json")}
    files["bundle_root"] = str(root)
    assert monai.bundle.create_workflow(**files, workflow_type="inference").check_properties() == []
    monai.bundle.verify_net_in_out("network_def", device="cpu", **files)
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), str(root / "models/model.pt"), **files)
    image = torch.rand(1, 3, size, size)
    with torch.no_grad():
        scripted = torch.jit.load(tmp_path / "model.ts")(image)
        np.testing.assert_allclose(scripted, StoredModel.find(root).load().eval()(image), atol=1e-3)
