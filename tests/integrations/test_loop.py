"""A hospital's loop on the real MLflow, MONAI Label and MONAI Deploy: annotate, fine-tune, promote, serve, deploy."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import highdicom as hd
import mlflow
import nibabel
import nrrd
import numpy as np
import psutil
import pytest
import requests
from pydicom import uid

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.evaluation.overlap import dice
from polyp_monai.integrations.environments import DEPLOY, LABEL
from polyp_monai.integrations.label.extraction import uncertainty
from polyp_monai.media.masks import read_mask
from polyp_monai.media.stills import encode, write_still
from tests.integrations.servers import BIN, ask_label, ask_mlflow, label_client, mask_of, serving, wait_for
from tests.support import cli, dicom, drifting_frames, save, video_dicom

pytestmark = pytest.mark.skipif(not (LABEL.folder.exists() and DEPLOY.folder.exists()), reason="run `make setup`")
FRAME, TRUTH = make_phantom(2001, width=330, height=210)
LIVE = "models:/polyps@live"


def finished(client):
    return wait_for(lambda: (task := client.train_status())["status"] not in ("SUBMITTED", "RUNNING") and task)


@pytest.fixture(scope="module")
def loop(tmp_path_factory, bundle):
    """The servers, after labels were saved in every format and a fine-tune of them was registered as `live`."""
    folder = tmp_path_factory.mktemp("loop")
    studies = folder / "studies"
    for seed in range(12):
        write_still(studies / f"{seed}.png", make_phantom(seed, polyps=int(seed != 3))[0])
    (studies / "0.png").rename(studies / "0.PNG")
    write_still(studies / "wide.png", FRAME)
    write_still(studies / "faint.png", (make_phantom(40)[0] * 0.5 + make_phantom(40, polyps=0)[0] * 0.5).astype("u1"))
    (studies / "broken.jpeg").write_text("cut")
    store = ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--workers", 1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        with serving("mlflow", "server", *store, health="/health", log=folder / "mlflow.log") as tracking:
            patch.setenv("MLFLOW_TRACKING_URI", tracking.url)
            words = ["label", studies, "--model", bundle, "--allow-origin", "https://cvat.example"]
            with serving("polyp-monai", *words, health="/info/", log=folder / "label.log") as label:
                client = label_client(label, folder)
                before = client.infer("polyp", "wide", {})[1]["model"]
                save_labels(client, folder)
                client.train_start("polyp", {"max_epochs": 2})
                task = finished(client)
                assert task["status"] == "DONE", task["details"]
                tuned = client.info()["train_stats"]["polyp"]["bundle"]
                assert cli("register", tuned, "--name", "polyps", "--alias", "live") == 0
                words = ["models", "serve", "-m", LIVE, "--env-manager", "local"]
                with serving("mlflow", *words, health="/ping", log=folder / "serve.log") as served:
                    yield SimpleNamespace(
                        folder=folder,
                        studies=studies,
                        label=label,
                        client=client,
                        served=served,
                        tuned=tuned,
                        before=before,
                    )


def save_labels(client, folder):
    for seed in range(10):
        name, truth = str(seed), make_phantom(seed, polyps=int(seed != 3))[1]
        if seed == 0:
            label, _ = client.infer("polyp", name, {"result_extension": ".nrrd", "result_dtype": "uint8"})
        elif seed == 1:
            (label := folder / "cvat.json").write_bytes(client.infer("polyp", name, {"output": "json"})[1])
        elif seed < 5:
            nibabel.save(nibabel.Nifti1Image(truth.T[..., None].astype("u1"), np.eye(4)), label := folder / "l.nii.gz")
        else:
            write_still(label := folder / "label.png", truth)
        client.save_label(name, str(label))


def test_the_fine_tune_is_tracked_served_and_linked_to_its_version(loop, segmenter):
    assert loop.before == segmenter.fingerprint
    assert loop.client.infer("polyp", "wide", {})[1]["model"] == Segmenter.load(LIVE).fingerprint != loop.before
    client = mlflow.MlflowClient()
    version = client.get_model_version_by_alias("polyps", "live")
    run = client.get_run(version.run_id)
    assert (run.data.params["epochs"], run.data.params["training_images"]) == ("2", "8")
    assert float(version.tags["val_dice"]) > 0.7
    assert mlflow.models.get_model_info(LIVE).signature.inputs.input_names() == ["image"]
    with open(mlflow.pyfunc.get_model_dependencies(LIVE)) as requirements:  # noqa: PTH123
        assert all("==" in line for line in requirements)


def test_every_interface_agrees(loop, tmp_path):
    assert cli("predict", loop.studies / "wide.png", "-o", tmp_path / "cli", "--model", LIVE) == 0
    expected = read_mask(tmp_path / "cli/masks/wide.png")
    assert dice(expected, TRUTH) > 0.8

    masks = {"mlflow": mask_of(ask_mlflow(loop.served, encode(FRAME, ".png")))}
    masks["png"] = read_mask(loop.client.infer("polyp", "wide", {})[0])
    masks["nrrd"] = nrrd.read(loop.client.infer("polyp", "wide", {"result_extension": ".nrrd"})[0])[0].T == 1
    (annotation,) = json.loads(
        loop.client.infer("polyp", "", {"output": "json"}, file=str(loop.studies / "wide.png"))[1]
    )["annotations"]
    contours = [np.array(one) for element in annotation["annotation"]["elements"] for one in element["contours"]]
    assert dice(cv2.fillPoly(np.zeros(TRUTH.shape, "u1"), contours, 1) > 0, expected) >= 0.98

    (study := tmp_path / "study").mkdir()
    save(still := dicom(FRAME), study / "still")
    save(video_dicom(study, drifting_frames(8)), study / "video")
    save(dicom(FRAME[..., 0], "MONOCHROME2", uid.CTImageStorage, Modality="CT"), study / "ct")
    write_still(study / "thumbnail.jpg", FRAME)
    subprocess.run([BIN / "polyp-monai", "deploy", "-i", study, "-o", tmp_path / "out", "-m", LIVE], check=True)
    findings = json.loads((tmp_path / "out/findings.json").read_text())
    assert len(findings["skipped"]) == 2
    first, second = findings["instances"]
    assert (first["SOPInstanceUID"], second["frames"], len(second["findings"])) == (still.SOPInstanceUID, 8, 1)
    assert (tmp_path / "out" / second["findings"][0]["key_frame"]).exists()
    seg = hd.seg.segread(tmp_path / "out" / first["seg"])
    masks["deploy"] = seg.get_pixels_by_source_instance([still.SOPInstanceUID])[0, ..., 0] > 0
    assert {name: dice(mask, expected) for name, mask in masks.items()} == pytest.approx(
        dict.fromkeys(masks, 1), abs=1e-3
    )


def test_deploy_by_the_sdks_conventions_reports_a_damaged_file(bundle, tmp_path):
    shutil.copytree(bundle, tmp_path / "models/model")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/cut").write_bytes(save(dicom(FRAME), tmp_path / "in/whole").read_bytes()[:9000])
    command = [DEPLOY.python(), "-m", "polyp_monai.integrations.deploy", "-i", "in", "-m", "models"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"HOLOSCAN_OUTPUT_PATH": "out"}, capture_output=True)
    assert done.returncode == 1, done.stderr.decode()
    findings = json.loads((tmp_path / "out/findings.json").read_text())
    assert [one["name"] for one in findings["instances"]] == ["whole"]
    assert "in/cut" in findings["errors"][0]


def test_a_failed_or_stopped_fine_tune_changes_nothing(loop):
    def state():
        labels = {path.name: path.read_bytes() for path in loop.studies.glob("labels/final/*")}
        return labels, loop.client.infer("polyp", "wide", {})[1]["model"]

    before = state()
    loop.client.train_start("polyp", {"val_split": 7})
    assert finished(loop.client)["status"] == "ERROR"
    loop.client.train_start("polyp", {"max_epochs": 5000})
    wait_for(lambda: len(list(loop.studies.glob("runs/*/bundle/models/model.pt"))) == 2)
    assert loop.client.train_stop()["status"] == "STOPPED"
    assert state() == before
    assert len(before[0]) == 10


def test_the_most_uncertain_frame_comes_first_and_only_once(loop):
    served = [loop.client.next_sample("uncertain", {}) for _ in range(4)]
    assert {one["id"] for one in served} == {"10", "11", "wide", "faint"}
    segmenter = Segmenter.load(loop.tuned)
    expected = {one["id"]: uncertainty(segmenter(loop.studies / f"{one['id']}.png").probability) for one in served}
    assert expected[served[0]["id"]] == pytest.approx(max(expected.values()), abs=0.02)
    assert [one["uncertainty"] for one in served] == sorted((one["uncertainty"] for one in served), reverse=True)


def test_a_bad_label_is_refused_and_a_replaced_one_is_kept(loop, tmp_path):
    def put(mask, **query):
        files = {"label": ("label.png", encode(mask, ".png"))}
        return requests.put(f"{loop.label.url}/datastore/label", params={"image": "9", **query}, files=files)

    first = (loop.studies / "labels/final/9.png").read_bytes()
    assert "size mismatch" in put(TRUTH).json()["detail"]
    assert put(make_phantom(8)[1], tag="../..").status_code == 400
    loop.client.infer("polyp", "9", {"save_label": True, "label_tag": "final"})
    assert (loop.studies / "labels/final/9.png").read_bytes() == first
    assert put(make_phantom(8)[1]).ok
    assert [path.read_bytes() for path in loop.studies.glob("replaced-labels/final/*")] == [first]


def test_label_is_closed_to_other_sites_hosts_and_files(loop, phantoms):
    def status(**headers):
        return requests.get(f"{loop.label.url}/info/", headers=headers).status_code

    assert [status(Origin="https://other.example"), status(Host="other.example")] == [403, 403]
    assert [status(Origin="https://cvat.example"), status(Origin=loop.label.url)] == [200, 200]
    listening = [
        one.laddr.ip for one in psutil.Process(loop.label.process.pid).net_connections() if one.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    elsewhere = {"image": str(phantoms / "images/phantom-000.png")}
    assert requests.post(f"{loop.label.url}/infer/polyp", params=elsewhere).status_code == 400


@pytest.mark.parametrize(("name", "ask"), [("label", ask_label), ("served", ask_mlflow)])
def test_four_clients_and_two_hundred_requests(loop, name, ask):
    server, segmenter = getattr(loop, name), Segmenter.load(loop.tuned)
    frames = [make_phantom(seed, 200 + 40 * seed, 160)[0] for seed in range(7)]
    cases = [(encode(frame, ".png"), segmenter(frame).mask) for frame in frames]
    cases += [(b"not an image", "of a known format"), (cases[0][0][:900], "truncated"), (b"x", "of a known format")]

    def check(number):
        content, expected = cases[number % len(cases)]
        response = ask(server, content)
        if isinstance(expected, str):
            assert response.status_code == 400
            assert expected in response.text
        else:
            assert dice(mask_of(response), expected) >= 0.999

    with ThreadPoolExecutor(4) as clients:
        list(clients.map(check, range(60)))
        warm = server.memory()
        list(clients.map(check, range(200)))
    assert server.memory() < 1.05 * warm
