import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy.ndimage import binary_fill_holes

from polyp_monai.data.checks import check_data
from polyp_monai.data.exports.coco import _runs
from polyp_monai.data.pairing import find_masks, find_samples, read_labels, read_truth
from polyp_monai.data.samples import read_sample
from polyp_monai.data.shapes import Outlines, Runs
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.stills import write_still
from tests.data import exporters as ex
from tests.data.exporters import BOXED, OUTLINED, SPLITS, by_name, write
from tests.support import cli

CASES = ex.phantom_cases()
_, NAME, FRAME, MASK = CASES[1]


def faults(data):
    try:
        return "\n".join(check_data([data]).problems)
    except PolypError as error:
        return str(error)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    write(path, document)


def as_windows_saves(root):
    for path in root.rglob("*.*"):
        if path.suffix not in (".png", ".gz"):
            path.write_bytes(f"\ufeff{path.read_text()}\n".replace("\n", "\r\n").encode())
    (root / "Thumbs.db").touch()


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("form", OUTLINED)
def test_outlines_read_as_the_masks_they_were_made_from(tmp_path, form, windows):
    OUTLINED[form](tmp_path, CASES)
    if windows:
        as_windows_saves(tmp_path)
    samples = by_name(tmp_path)
    assert len(samples) == len(CASES)
    for split, name, frame, mask in CASES:
        sample = pickle.loads(pickle.dumps(samples[name]))
        assert {sample} == {samples[name]}
        assert sample.kind != "boxes"
        assert all(map(np.array_equal, read_sample(sample), (frame, mask)))
        expected = "train" if form.startswith("nnunet") and split == "val" else SPLITS[split]
        assert sample.split == (None if form == "label-studio-coco" else expected)
    assert len({(one.subset, one.split) for one in samples.values()}) == len({one.subset for one in samples.values()})


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("form", BOXED)
def test_boxes_alone(tmp_path, form, windows):
    BOXED[form](tmp_path, CASES)
    if windows:
        as_windows_saves(tmp_path)
    samples = by_name(tmp_path)
    for split, name, _, mask in CASES:
        sample = samples[name]
        assert (sample.kind, sample.split) == ("boxes" if mask.any() else "polyp-free", SPLITS[split])
        assert sample.boxes == tuple((x, y, x + w, y + h) for x, y, w, h in ex.boxes(mask))
        assert read_sample(sample)[1][mask].all()


@pytest.mark.parametrize(
    ("form", "part", "count"),
    [
        ("cvat-coco", "annotations/instances_val.json", 3),
        ("roboflow-coco", "test", 3),
        ("roboflow-coco", "test/_annotations.coco.json", 3),
        ("ultralytics", "data.yaml", 9),
        ("roboflow-yolo", "val", 3),
        ("labelme", "train/r1.json", 1),
        ("nnunet", "dataset.json", 9),
    ],
)
def test_a_part_or_a_file_of_an_export_from_within_it(tmp_path, monkeypatch, form, part, count):
    OUTLINED[form](tmp_path, CASES)
    assert len(by_name(tmp_path / part)) == count
    monkeypatch.chdir(tmp_path)
    assert len(by_name(part)) == count
    assert len(by_name(".")) == len(by_name(f"../{tmp_path.name}")) == 9


def test_several_exports_and_a_mask_folder_in_one_folder(tmp_path):
    for at, form in enumerate((ex.cvat_coco, ex.ultralytics, ex.mask_folder)):
        form(tmp_path / f"site{at}", CASES[at::3] if at != 1 else CASES[1::3])
    write_still(tmp_path / "polyp-free/zz.png", FRAME)
    assert len(by_name(tmp_path)) == 10


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)).filter(np.any))
def test_run_lengths_agree_with_cocos_own_library(mask):
    coded = [_runs(form(mask)[0]["segmentation"], mask.shape) for form in (ex.as_compressed_runs, ex.as_runs)]
    for runs in (*coded, Runs.of(mask)):
        assert np.array_equal(Outlines((runs,), "", mask.shape).draw(*mask.shape), mask)


def test_an_image_without_a_label_is_the_users_to_decide(tmp_path):
    ex.cvat_coco(tmp_path, CASES)
    (choices := tmp_path / "polyp-monai.yaml").unlink()
    assert "3 image(s) have no label" in faults(tmp_path)
    assert f"`unlabelled: skip` in {choices}" in faults(tmp_path)
    assert str(choices) in faults(tmp_path / "annotations/instances_val.json")
    write(tmp_path / "annotations/polyp-monai.yaml", "unlabelled: polyp-free")
    assert len(by_name(tmp_path)) == 9
    write(choices, "unlabelled: skip")
    assert len(by_name(tmp_path)) == 6

    ex.labelme(other := tmp_path / "deeper/labelme", CASES)
    (other / "train/r0.json").unlink()
    assert "1 image(s) have no label, such as" in faults(other)


def test_a_missing_yolo_file_is_a_background_only_by_ultralytics_rule(tmp_path):
    ex.ultralytics(tmp_path, CASES)
    shutil.rmtree(tmp_path / "labels/val")
    assert "3 image(s) have no label" in faults(tmp_path)
    (tmp_path / "data.yaml").unlink()
    assert "5 image(s) have no label" in faults(tmp_path)


def with_classes(root, *names):
    """One frame on which the first class is the polyp, and each other one a small triangle."""
    write_still(root / "a.png", FRAME)
    shapes = [{"label": name, "points": [[0, 0], [5, 0], [0, 5]]} for name in names]
    shapes[0]["points"] = ex.contours(MASK)[0].tolist()
    write(root / "a.json", ex.labelme_document("a.png", MASK, shapes))


@pytest.mark.parametrize("names", [("growth",), ("Polyps", "instrument", "no polyp"), ("sessile_polyp_1", "bubbles")])
def test_names_that_leave_no_doubt(tmp_path, names):
    with_classes(tmp_path, *names)
    assert np.array_equal(read_sample(find_samples(tmp_path).samples[0])[1], MASK)


@pytest.mark.parametrize("names", [("a", "b"), ("polyp", "lesion"), ("polyp", "polypectomy site"), ("instrument",)])
def test_the_user_says_which_classes_are_polyps(tmp_path, names):
    with_classes(tmp_path, *names)
    assert "`polyp_classes: [" in faults(tmp_path)
    write(tmp_path / "polyp-monai.yaml", f"polyp_classes: [{names[0].upper()}]")
    assert np.array_equal(read_sample(find_samples(tmp_path).samples[0])[1], MASK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("polyp_classes: [polip]", "has no class 'polip'"),
        ("classes: [polyp]", "no setting 'classes'"),
        ("unlabelled: yes", "must be text"),
        ("unlabelled: keep", "polyp-free or skip"),
        ("unlabelled:skip", "a space after the colon"),
        ("group: '(a'", "regular expression"),
        ("group: 'patient\\d+'", "group finds nothing in 1 name(s)"),
        ("images: nowhere", "does not exist"),
    ],
)
def test_wrong_choices_are_named(tmp_path, text, message):
    with_classes(tmp_path, "polyp")
    write(tmp_path / "polyp-monai.yaml", text)
    assert message in faults(tmp_path)


@pytest.mark.parametrize("form", ["cvat-coco", "cvat-masks", "ultralytics"])
def test_an_export_without_its_images_and_choices_kept_elsewhere(tmp_path, form):
    cases = [case for case in CASES if case[3].any()]
    OUTLINED[form](export := tmp_path / "share/export", cases)
    next(export.glob("*[iI]mages")).rename(tmp_path / "frames")
    assert "`images: FOLDER`" in faults(export)
    labels = read_labels(export, MASK.shape)
    assert np.array_equal(next(one for name, one in labels.items() if NAME in name).draw(*MASK.shape), MASK)
    samples = by_name(write(tmp_path / "site.yaml", "data: share/export\nimages: frames\ngroup: '^(.)'"))
    assert np.array_equal(read_sample(samples[NAME])[1], MASK)
    assert [(samples[name].group, samples[name].split) for _, name, *_ in cases] == [
        (name[0], SPLITS[split]) for split, name, *_ in cases
    ]


def first(key, **changes):
    return lambda document: document[key][0].update(changes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (first("annotations", image_id=77), "annotation 1: no image has the id 77"),
        (first("annotations", category_id=5), "r1.png, annotation 1: no category has the id 5"),
        (first("annotations", segmentation=[[1, 2, 3, 4, 5]]), "r1.png, annotation 1: has 5 coordinates"),
        (first("annotations", segmentation=[[1, 2, 3, 4]]), "annotation 1: has a polygon of 2"),
        (first("annotations", segmentation=[[1, 2, 3, 4, 5, None]]), "annotation 1: has a coordinate that is missing"),
        (first("annotations", segmentation=[[0.1, 0.1, 0.5, 0.1, 0.3, 0.6]]), "fractions of the image"),
        (first("annotations", segmentation=[], bbox=[500, 10, 20, 20]), "annotation 1: lies outside its image"),
        (first("annotations", segmentation=[], bbox=[50, 10, 0, 20]), "no width"),
        (first("annotations", segmentation={"size": [128, 160], "counts": [5, 5]}), "do not add up"),
        (first("annotations", segmentation={"size": [160, 128], "counts": "55"}), "run lengths for 128x160"),
        (first("images", file_name="gone.png"), "gone.png: no image has this name"),
        (first("images", id=1), "has the same id"),
        (lambda document: document["images"][1].update(width=200), "r1.png: size mismatch"),
        (lambda document: document["images"][1].update(width=10**6, height=10**6), "over the limit"),
        (lambda document: document["images"][0].pop("file_name"), "images[0]: 'file_name' is missing"),
        (lambda document: document.pop("categories"), "has no list of categories"),
    ],
)
def test_a_broken_coco_file_is_named_with_its_entry(tmp_path, change, message):
    ex.cvat_coco(tmp_path, CASES)
    edit(path := tmp_path / "annotations/instances_train.json", change)
    assert any(line.startswith(str(path)) and message in line for line in faults(tmp_path).splitlines())


@pytest.mark.parametrize(
    ("form", "name", "text", "message"),
    [
        (ex.cvat_coco, "annotations/instances_val.json", '{"images": [\n{"id"', "is not valid JSON"),
        (ex.ultralytics, "labels/val/a1.txt", "0 .5 .5 .2 .2\n0 80 60 20 20", "line 2: has coordinates above 1"),
        (ex.ultralytics, "labels/val/a1.txt", "0 .5 .5 .2", "line 1: has 3 number(s)"),
        (ex.ultralytics, "labels/val/a1.txt", "2 .5 .5 .2 .2", "line 1: has the class 2"),
        (ex.ultralytics, "labels/val/a1.txt", "polyp .5 .5 .2 .2", "line 1: starts with 'polyp'"),
        (ex.ultralytics, "labels/val/lost.txt", "0 .5 .5 .2 .2", "no image has this name"),
        (ex.ultralytics, "data.yaml", "names: [polyp\n", "is not valid YAML"),
        (ex.labelme, "val/a1.json", '{"shapes": [', "is not valid JSON"),
        (
            ex.labelme,
            "val/a1.json",
            '{"version": "5", "shapes": [{"label": "polyp", "shape_type": "point", "points": [[5, 5]]}]}',
            "shape 1: is a point",
        ),
        (ex.voc_boxes, "Annotations/a1.xml", "<annotation><object>", "is not valid XML"),
        (ex.voc_boxes, "Annotations/a1.xml", "<annotation><object><name>polyp</name></object></annotation>", "xmin"),
        (ex.voc_boxes, "ImageSets/Main/test.txt", "r1", "r1 is in both"),
        (ex.cvat_masks, "labelmap.txt", "polyp:250,50::", "line 1: '250,50' is not a colour"),
        (ex.nnunet, "dataset.json", "{}", "labels must give each class a number"),
    ],
)
def test_a_broken_text_file_is_named_with_its_line(tmp_path, form, name, text, message):
    form(tmp_path, CASES)
    found = faults(write(tmp_path / name, text) and tmp_path)
    assert message in found
    assert str(tmp_path / name).replace("test.txt", "") in found


@pytest.mark.parametrize(
    "line", ["0\t0.5\t0.5\t0.25\t0.5\t", "0;0,5;0,5;0,25;0,5", "0,0.5,0.5,0.25,0.5,,", "0 0,5 0,5 0,25 0,5"]
)
def test_yolo_lines_as_spreadsheets_save_them(tmp_path, line):
    write_still(tmp_path / "a.png", FRAME)
    write(tmp_path / "a.txt", line)
    assert find_samples(tmp_path).samples[0].boxes == ((60, 32, 100, 96),)


def test_yolo_follows_a_photographs_rotation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(FRAME)).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "a.txt", ex.yolo_lines(MASK))
    assert np.array_equal(read_sample(find_samples(tmp_path).samples[0])[1], MASK)


def test_an_image_in_two_splits_or_with_two_labels_is_refused(tmp_path):
    ex.label_studio_coco(tmp_path, CASES)
    write(tmp_path / "train.json", ex.coco(CASES[:3]))
    assert {one.split for one in by_name(tmp_path).values()} == {"train", None}
    write(tmp_path / "val.json", ex.coco(CASES[2:4]))
    assert "r2.png is in both train and validation" in faults(tmp_path)
    write(tmp_path / "val.json", ex.coco(CASES[4:5], ex.as_boxes))
    assert "a1.png is labelled differently" in faults(tmp_path)


def test_a_box_around_an_outline_adds_nothing_and_a_lone_one_makes_all_boxes(tmp_path):
    ex.cvat_masks(tmp_path, CASES)
    ((x, y, w, h),) = ex.boxes(MASK)
    xml = write(tmp_path / f"Annotations/{NAME}.xml", ex.voc_xml(NAME, MASK, [(x - 2, y - 2, w + 4, h + 4)]))
    assert np.array_equal(read_sample(by_name(tmp_path)[NAME])[1], MASK)
    write(xml, ex.voc_xml(NAME, MASK, [(0, 0, 8, 8)]))
    assert by_name(tmp_path)[NAME].boxes == ((x, y, x + w, y + h), (0, 0, 8, 8))


def test_a_rectangle_given_as_a_polygon_is_a_box_and_a_circle_is_round(tmp_path):
    write_still(tmp_path / "a.png", FRAME)
    shape = {"label": "polyp", "points": [[10, 20], [50, 20], [50, 40], [10, 40]]}
    write(tmp_path / "a.json", ex.labelme_document("a.png", MASK, [shape]))
    assert find_samples(tmp_path).samples[0].boxes == ((10, 20, 50, 40),)
    shape |= {"shape_type": "circle", "points": [[60, 60], [60, 90]]}
    write(tmp_path / "a.json", ex.labelme_document("a.png", MASK, [shape]))
    disc = cv2.circle(np.zeros(MASK.shape, "u1"), (60, 60), 30, 1, -1) > 0
    assert dice(read_sample(find_samples(tmp_path).samples[0])[1], disc) > 0.97


def test_vocs_palette_masks_have_a_void_band_but_no_unnamed_values(tmp_path):
    def save(numbers):
        image = Image.fromarray(numbers.astype("u1"))
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[9] * 756, 224, 224, 192])
        image.save(tmp_path / "SegmentationClass/a.png")

    write_still(tmp_path / "JPEGImages/a.png", FRAME)
    (tmp_path / "SegmentationClass").mkdir()
    band = cv2.dilate(MASK.astype("u1"), np.ones((9, 9))) > 0
    save(np.select([MASK, band], [1, 255]))
    assert np.array_equal(read_sample(find_samples(tmp_path).samples[0])[1], MASK)
    save(MASK * 255)
    assert "leaves an area unlabelled" in faults(tmp_path)
    save(MASK * 2)
    assert "holds the value 2" in faults(tmp_path)
    write(tmp_path / "class_names.txt", "_background_\nsnare\nadenoma")
    assert np.array_equal(read_sample(find_samples(tmp_path).samples[0])[1], MASK)


def test_predictions_as_coco_read_back_in(tmp_path, bundle, phantoms, capsys):
    assert cli("predict", phantoms / "images", "-o", tmp_path, "--model", bundle, "--coco", "--overlays") == 0
    for data in (tmp_path, tmp_path / "coco.json"):
        listing = find_samples(data)
        assert (len(listing.samples), listing.problems) == (24, [])
        assert "model-labelled" in listing.notes[0]
    for sample in listing.samples:
        predicted = read_truth(tmp_path / "masks" / sample.image.name)
        assert np.array_equal(binary_fill_holes(read_sample(sample)[1]), binary_fill_holes(predicted))


def test_real_labels_survive_each_kind_of_format(real_data, tmp_path):
    pairs = [read_sample(one) for one in find_samples(real_data / "polypgen/train/C4").samples[::25]]
    cases = [(list(SPLITS)[at % 3], f"f{at}", *pair) for at, pair in enumerate(pairs)]
    assert 0 < sum(mask.any() for _, mask in pairs) < len(pairs)
    for form in ("cvat-coco", "coco-compressed-runs", "roboflow-yolo", "cvat-masks"):
        OUTLINED[form](tmp_path / form, cases)
        samples = by_name(tmp_path / form)
        assert all(dice(read_sample(samples[name])[1], mask) > 0.99 for _, name, _, mask in cases)


def test_saved_maps_can_be_scored_against_an_export(tmp_path):
    ex.cvat_coco(tmp_path, CASES)
    masks = {name.as_posix(): found for name, found in find_masks(tmp_path).items()}
    assert np.array_equal(read_truth(masks[f"train/{NAME}.png"]), MASK)


def test_check_counts_each_split(tmp_path, capsys):
    ex.voc_boxes(tmp_path / "voc", CASES)
    assert cli("check", tmp_path / "voc") == 0
    printed = capsys.readouterr().out
    assert "set voc/validation (validation): 0 with masks, 2 with boxes alone, 1 without a polyp" in printed
    assert "9 usable image(s), 3 polyp-free" in printed
