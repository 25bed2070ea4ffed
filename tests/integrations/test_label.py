"""The requests of 3D Slicer's plugin and of CVAT's functions, against the real MONAI Label server."""

import base64
import csv
import json
import runpy
import signal
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
import requests
import SimpleITK as sitk
import yaml
from PIL import Image, ImageOps

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.cli import side
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.data.prompts import correcting_click, tight_box
from polyp_monai.evaluation.overlap import dice
from polyp_monai.integrations.environments import LABEL
from polyp_monai.integrations.label.extraction import extract_frames
from polyp_monai.integrations.label.grids import Grid
from polyp_monai.integrations.label.served import ServedModel
from polyp_monai.integrations.label.studies import groups_of_studies
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import read_image
from polyp_monai.media.stills import encode, write_still
from tests.integrations.servers import label_client, serving, wait_for
from tests.support import cli, dicom, drifting_frames, save, write_video

FRAME, TRUTH = make_phantom(2001, width=330, height=210)
AS_SLICER_ASKS = {"result_extension": ".nrrd", "result_dtype": "uint8"}


def photograph(path, pixels, orientation=1):
    """A file of 96 dpi that shows `pixels` once it is turned as its EXIF says."""
    image = Image.fromarray(pixels).convert("RGB")
    image.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
    stored, exif = Image.fromarray(np.asarray(ImageOps.exif_transpose(image))), Image.Exif()
    exif[274] = orientation
    stored.save(path, exif=exif, dpi=(96, 96), **({"quality": 97} if path.suffix == ".jpg" else {}))
    return path


def seen_by_slicer(path):
    """Slicer gives a picture a third axis."""
    image = sitk.ReadImage(str(path))
    return sitk.JoinSeries(image) if image.GetDimension() == 2 else image


def laid_over(mask_file, image_file):
    """The mask at each of the image's pixels, by their places in physical space."""
    mask = sitk.Resample(seen_by_slicer(mask_file), seen_by_slicer(image_file), interpolator=sitk.sitkNearestNeighbor)
    return sitk.GetArrayFromImage(mask)[0] > 0


def drawn_by_slicer(path):
    """The white of a picture of a mask, as ITK reads it."""
    return (
        sitk.GetArrayFromImage(seen_by_slicer(path)).reshape(*seen_by_slicer(path).GetSize()[1::-1], -1)[..., 0] > 127
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("extension", [".jpg", ".png", ".tif"])
def test_a_mask_lies_on_its_image_in_physical_space(tmp_path, extension, orientation):
    image = photograph(tmp_path / f"image{extension}", TRUTH.astype("u1") * 255, orientation)
    assert dice(read_image(image)[..., 0] > 127, TRUTH) == 1
    for name in ("mask.nrrd", "mask.nii.gz"):
        Grid.of(image).write_mask(tmp_path / name, TRUTH)
        assert np.array_equal(laid_over(tmp_path / name, image), drawn_by_slicer(image))
        assert np.array_equal(Grid.of(image).upright(read_mask(tmp_path / name)), TRUTH)
    x, y = Grid.of(image).upright_point(np.nonzero(drawn_by_slicer(image))[::-1], TRUTH.shape)
    assert TRUTH[y, x].all()


def test_the_reported_stills_of_96_dpi(real_data, tmp_path):
    image = real_data.parent / "cases/dpi/frame001.jpg"
    Grid.of(image).write_mask(tmp_path / "mask.nrrd", read_image(image)[..., 0] > 99)
    assert sitk.ReadImage(tmp_path / "mask.nrrd").GetSpacing() == pytest.approx([25.4 / 96] * 2)


@pytest.mark.parametrize(
    ("ids", "groups"),
    [
        (["a/1", "a/x/2", "b/1", "c", "extracted-frames/a/clip-1f/frame-1"], ["a", "a", "b", "c", "a"]),
        (["2026/a/1", "2026/a/2", "2026/b/1"], ["2026/a", "2026/a", "2026/b"]),
        (["a/1", "a/2"], ["a/1", "a/2"]),
    ],
)
def test_folders_are_the_groups(ids, groups):
    assert groups_of_studies(ids) == groups


def test_frames_are_picked_from_a_video_once(tmp_path, bundle, capsys):
    healthy = [np.roll(make_phantom(5, 200, 160, polyps=0)[0], shift, axis=1) for shift in range(20)]
    frames = healthy + drifting_frames(20) + healthy[::-1]
    write_video(tmp_path / "clip.mp4", frames, milliseconds=range(0, 12000, 200))
    (tmp_path / "cut.mp4").write_text("cut")
    extract_frames(tmp_path, tmp_path / "runs", str(bundle))
    files = sorted(tmp_path.glob("extracted-frames/*/*"))
    numbers = [int(path.stem[-6:]) for path in files]
    assert 3 <= len(numbers) <= 8
    assert any(20 <= number < 40 for number in numbers)
    assert all(np.abs(read_image(path).astype(int) - frames[int(path.stem[-6:])]).mean() < 4 for path in files)
    assert "cut.mp4" in capsys.readouterr().err
    files[0].unlink()
    extract_frames(tmp_path, tmp_path / "runs", "a model that is not opened")
    assert sorted(tmp_path.glob("extracted-frames/*/*")) == files[1:]


def test_a_fine_tune_of_earlier_shipped_weights_is_still_served(phantoms, tmp_path):
    train(phantoms, tmp_path / "tuned", init_from="realtime", epochs=1, image_size=64, tracking_enabled=False)
    (tmp_path / "served.json").write_text(json.dumps({"an earlier fingerprint": "tuned", "another": "deleted"}))
    assert ServedModel("realtime", tmp_path).segmenter().fingerprint == Segmenter.load(tmp_path / "tuned").fingerprint
    assert ServedModel("accurate", tmp_path).run_name() is None


def test_on_windows_arguments_and_the_exit_status_are_passed_on(tmp_path, monkeypatch):
    (tmp_path / "count.py").write_text("import sys; sys.exit(7 if sys.argv[1:] == ['{\"a b\": 1}'] else 1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(side, "sys", SimpleNamespace(platform="win32", stdout=sys.stdout, exit=sys.exit))
    interrupt = signal.getsignal(signal.SIGINT)
    with pytest.raises(SystemExit, match="7"):
        side.become(sys.executable, "count", '{"a b": 1}')
    signal.signal(signal.SIGINT, interrupt)


@pytest.fixture(scope="module")
def label(tmp_path_factory, bundle):
    if not LABEL.folder.exists():
        pytest.skip("run `make setup`")
    folder = tmp_path_factory.mktemp("label")
    studies, scratch = folder / "our studies", folder / "temporary"
    for seed in range(6):
        write_still(studies / f"patient {seed % 3}/{seed}.png", make_phantom(seed)[0])
    write_still(studies / "masks/old.png", TRUTH)
    photograph(studies / "frame001.jpg", FRAME)
    photograph(studies / "frame002.jpg", FRAME, orientation=6)
    save(dicom(FRAME), studies / "patient 0/IM0001")
    scratch.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        with serving("polyp-monai", "label", studies, "--model", bundle, health="/info/", log=folder / "log") as server:
            patch.undo()
            yield SimpleNamespace(
                url=server.url,
                process=server.process,
                client=label_client(server, folder),
                studies=studies,
                scratch=scratch,
            )


def test_subfolders_and_dicom_are_studies(label):
    names = sorted(label.client.datastore()["objects"])
    assert names[1:] == ["frame001", "frame002", *sorted(f"patient {seed % 3}/{seed}" for seed in range(6))]
    assert names[0].startswith("extracted-frames/patient 0/IM0001-")
    mask, answer = label.client.infer("polyp", names[0], {})
    assert dice(read_mask(mask), TRUTH) > 0.8
    assert (answer["usable"], answer["reason"]) == (True, None)
    write_still(label.studies / "patient 1/late.png", make_phantom(9)[0])
    wait_for(lambda: "patient 1/late" in label.client.datastore()["objects"], 60)


@pytest.mark.parametrize("strategy", ["random", "uncertain"])
def test_slicer_is_given_nothing_that_it_would_stack(label, strategy):
    sample = label.client.next_sample(strategy, {})
    assert "path" not in sample
    infos = [requests.get(f"{label.url}/datastore/image/info?image=frame00{number}").json() for number in (1, 2)]
    assert len({"".join(filter(str.isalpha, info["name"])) for info in infos}) == 2
    download = requests.get(f"{label.url}/datastore/image", params={"image": sample["id"]}).content
    assert download == (label.studies / (sample["id"] + sample["name"][-4:])).read_bytes()


@pytest.mark.parametrize(("name", "extension"), [("frame001", ".nii.gz"), ("frame002", ".nrrd")])
def test_slicer_segments_uploads_and_saves(label, tmp_path, name, extension):
    study = label.studies / f"{name}.jpg"
    expected = drawn_by_slicer(photograph(tmp_path / "truth.png", TRUTH.astype("u1") * 255, 6 if "2" in name else 1))
    mask, _ = label.client.infer("polyp", name, dict(AS_SLICER_ASKS))
    assert dice(laid_over(mask, study), expected) > 0.8

    # Opened with Add Data, the picture goes up for a session, and again before its label is saved.
    sitk.WriteImage(seen_by_slicer(study), volume := str(tmp_path / f"volume{extension}"))
    session = label.client.create_session(volume)["session_id"]
    in_session, _ = label.client.infer("polyp", name, dict(AS_SLICER_ASKS), session_id=session)
    assert dice(laid_over(in_session, study), expected) > 0.7
    label.client.remove_session(session)
    before = study.read_bytes()
    assert label.client.upload_image(volume, name) == {"image": name}
    assert study.read_bytes() == before
    with pytest.raises(Exception, match="already another image"):
        label.client.upload_image(str(label.studies / "patient 0/0.png"), name)

    drawn = sitk.GetImageFromArray(expected[None].astype("u1"))
    drawn.CopyInformation(seen_by_slicer(study))
    sitk.WriteImage(drawn, saved := str(tmp_path / f"label{extension}"))
    label.client.save_label(name, saved, params={"label_info": [{"name": "polyp", "idx": 1}]})
    assert np.array_equal(read_mask(next(label.studies.glob(f"labels/final/{name}.*"))), TRUTH)

    assert label.client.upload_image(volume, f"new {name}") == {"image": f"new {name}"}
    assert dice(laid_over(label.client.infer("polyp", f"new {name}", dict(AS_SLICER_ASKS))[0], study), expected) > 0.7
    assert requests.delete(f"{label.url}/datastore/image", params={"id": f"new {name}"}).ok


@pytest.mark.parametrize(("name", "orientation"), [("frame001", 1), ("frame002", 6)])
def test_slicers_clicks_and_box(label, tmp_path, name, orientation):
    model = label.client.info()["models"]["polyp-prompt"]
    assert (model["type"], model["dimension"]) == ("deepgrow", 2)
    study = label.studies / f"{name}.jpg"
    expected = drawn_by_slicer(photograph(tmp_path / "truth.png", TRUTH.astype("u1") * 255, orientation))

    def ask(**prompt):
        always = {"label": "polyp", "foreground": [], "background": [], "slice": 0, "reset_state": True}
        return laid_over(label.client.infer("polyp-prompt", name, AS_SLICER_ASKS | always | prompt)[0], study)

    x, y, _ = correcting_click(np.zeros_like(expected), expected)
    assert dice(ask(foreground=[[x, y, 0]]), expected) > 0.8
    left, top, right, bottom = tight_box(expected)
    assert dice(ask(roi=[right, left, bottom, top, -1, 1]), expected) > 0.8  # RAS runs against the pixels
    corrected = ask(foreground=[[x, y, 0]], background=[[x + 9, y, 0]])
    assert (corrected[y, x], corrected[y, x + 9]) == (True, False)
    assert not ask(background=[[x, y, 0]]).any()
    with pytest.raises(Exception, match="outside"):
        ask(foreground=[[900, 900, 0]])


def test_masks_of_a_batch_open_on_the_images_grid(label):
    assert requests.post(f"{label.url}/batch/infer/polyp?run_sync=true", json={}).ok
    mask = label.client.download_label("frame001", "original")
    assert dice(laid_over(mask, label.studies / "frame001.jpg"), TRUTH) > 0.8


def uploads(label):
    return [path for path in label.scratch.rglob("tmp*") if path.is_file()]


@pytest.mark.parametrize(
    ("route", "params", "message"),
    [
        ("POST infer/polyp", "{", "JSON object"),
        ("POST infer/polyp", "[1]", "JSON object"),
        ("POST infer/polyp", '{"threshold": 0.3}', "'threshold'"),
        ("POST infer/polyp", '{"foreground": [[5, 5]], "background": []}', "'foreground'"),
        ("POST infer/polyp", '{"roi": [1, 1, 9, 9]}', "'roi'"),
        ("POST infer/polyp", '{"result_extension": [".png"]}', "result_extension must be"),
        ("POST infer/polyp?output=dicom_seg", "{}", "dicom_seg"),
        ("POST infer/polyp", '{"foreground": []}', "not an image"),
        ("POST infer/polyp-prompt", '{"threshold": 0.3}', "'threshold'"),
        ("POST infer/polyp-prompt", '{"foreground": [5, 5]}', "list of points"),
        ("POST infer/polyp-prompt", '{"background": [[5, 5, 2]]}', "list of points"),
        ("POST infer/polyp-prompt", '{"roi": [1, 1, NaN, 9]}', "roi must be"),
        ("POST infer/polyp-prompt", '{"slice": 3}', "slice must be"),
        ("POST infer/polyp-prompt", '{"label": "liver"}', "label must be"),
        ("POST infer/polyp-prompt", '{"foreground": [[5, 5]]}', "not an image"),
        ("POST infer/other", "{}", "no model"),
        ("PUT datastore/image?image=new", "nothing", "JSON object"),
        ("PUT datastore/image?image=new", "{}", "not an image"),
        ("PUT datastore/label?image=frame001", '"text"', "JSON object"),
        ("PUT datastore/label?image=frame001", "{}", "damaged"),
        ("PUT datastore/label?image=absent", "{}", "no image"),
    ],
)
def test_a_refused_request_gets_400_and_leaves_no_upload(label, route, params, message):
    method, path = route.split()
    files = {"label" if "label?" in path else "file": ("frame.png", b"not a picture")}
    response = requests.request(method, f"{label.url}/{path}", data={"params": params}, files=files)
    assert response.status_code == 400
    assert message in response.json()["detail"]
    wait_for(lambda: not uploads(label), 20)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("train/polyp", {"learning_rate": 1}),
        ("train/polyp", {"max_epochs": "$print(1)"}),
        ("activelearning/random", {"count": 3}),
        ("batch/infer/polyp", {"threshold": 0.3}),
        ("activelearning/other", {}),
        ("infer/polyp", None),
    ],
)
def test_other_requests_that_are_not_honoured(label, path, body):
    assert requests.post(f"{label.url}/{path}", json=body).status_code == 400


def cvat_function(file, label, tmp_path, monkeypatch):
    """The function's description, and a way to call its handler as Nuclio does."""
    assert cli("label", "--cvat-function", tmp_path) == 2
    assert cli("label", "--cvat-function", tmp_path, "--host", "gateway.invalid") == 0
    function = yaml.safe_load((tmp_path / file).read_text())
    (variable,) = function["spec"]["env"]
    assert variable["value"] == "http://gateway.invalid:8000"
    monkeypatch.setenv(variable["name"], label.url)
    module, name = function["spec"]["handler"].split(":")
    handler = runpy.run_path(tmp_path / f"{module}.py")[name]

    def ask(content, **more):
        event = SimpleNamespace(body={"image": base64.b64encode(content).decode(), **more})
        return handler(SimpleNamespace(Response=SimpleNamespace), event)

    return function, ask


def test_cvats_interactor(label, tmp_path, monkeypatch):
    function, ask = cvat_function("interactor.yaml", label, tmp_path, monkeypatch)
    assert function["metadata"]["annotations"]["type"] == "interactor"
    x, y, _ = correcting_click(np.zeros_like(TRUTH), TRUTH)
    corners = np.reshape(tight_box(TRUTH), (2, 2)).astype(float).tolist()
    nothing = {"pos_points": [], "neg_points": [], "obj_bbox": None}
    for prompt in ({"pos_points": [[x + 0.3, y + 0.6]], "neg_points": [[4.5, 4.5]]}, {"obj_bbox": corners}):
        answer = json.loads(ask(encode(FRAME, ".jpg"), **nothing | prompt).body)
        mask = np.array(answer["mask"])
        assert dice(mask > 0, TRUTH) > 0.8
        *runs, left, top, right, bottom = answer["shapes"][0]["points"]
        assert np.array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask[top : bottom + 1, left : right + 1].flat)
    emptied = json.loads(ask(encode(FRAME, ".jpg"), **nothing | {"neg_points": [[x, y]]}).body)
    assert (np.shape(emptied["mask"]), np.sum(emptied["mask"]), emptied["shapes"]) == (TRUTH.shape, 0, [])
    assert ask(encode(FRAME, ".jpg"), **nothing | {"pos_points": [[-5, 3]]}).status_code == 400


def test_cvats_detector(label, tmp_path, monkeypatch):
    function, ask = cvat_function("function.yaml", label, tmp_path, monkeypatch)
    (shape,) = json.loads(ask(encode(FRAME, ".jpg")).body)
    (declared,) = json.loads(function["metadata"]["annotations"]["spec"])
    assert (shape["label"], shape["type"]) == (declared["name"], declared["type"])
    points = np.array(shape["points"]).reshape(-1, 2).astype(np.int32)
    assert dice(cv2.fillPoly(np.zeros(TRUTH.shape, "u1"), [points], 1) > 0, TRUTH) > 0.8
    assert json.loads(ask(encode(FRAME, ".jpg"), threshold=float(shape["confidence"]) + 1e-3).body) == []
    assert ask(b"not a picture").status_code == 400


def test_slicer_follows_a_fine_tune_and_sigterm_leaves_nothing(label, tmp_path):
    """This ends the server, so it comes last."""
    for seed in range(6):
        write_still(tmp_path / "label.png", make_phantom(seed)[1])
        label.client.save_label(f"patient {seed % 3}/{seed}", str(tmp_path / "label.png"))
    label.client.train_start("polyp", label.client.info()["trainers"]["polyp"]["config"] | {"max_epochs": 5000})

    def progress():
        assert (task := label.client.train_status())["status"] in ("SUBMITTED", "RUNNING"), task["details"]
        (stats,) = label.client.info()["train_stats"].values()
        assert 0 <= stats.get("best_metric", 0) * 100 <= 100
        return stats.get("epoch") and stats

    assert wait_for(progress)["total_epochs"] == 5000
    rows = list(csv.DictReader(next(label.studies.glob("runs/*/split.csv")).read_text().splitlines()))
    assert len({row["split"] for row in rows}) == 2
    assert len({(row["group"], row["split"]) for row in rows}) == len({row["group"] for row in rows}) < len(rows)

    label.client.create_session(str(label.studies / "frame001.jpg"))
    children = psutil.Process(label.process.pid).children(recursive=True)
    label.process.terminate()
    assert label.process.wait(120) == 128 + signal.SIGTERM
    assert not [one for one in psutil.wait_procs(children, 30)[1] if one.status() != psutil.STATUS_ZOMBIE]
    assert not list(label.scratch.glob("polyp-label-*"))
