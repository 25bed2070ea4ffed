import shutil

import numpy as np
import pytest
from PIL import Image

from polyp_monai.data.checks import check_data
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import Sample, read_sample
from polyp_monai.errors import PolypError
from tests.support import cli


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def pairs(listing):
    return sorted((one.image.name, one.mask and one.mask.name) for one in listing.samples)


def test_pairs_go_by_name_and_the_rest_is_reported(tmp_path):
    touch(tmp_path, "Images/10.JPG", "Images/2.png", "Images/lone.png", "Images/._2.png", "Images/Thumbs.db")
    touch(tmp_path, "Ground Truth/10.png", "Ground Truth/2_mask.nii.gz", "Ground Truth/0.png", "polyp-free/n.png")
    listing = find_samples(tmp_path)
    assert pairs(listing) == [("10.JPG", "10.png"), ("2.png", "2_mask.nii.gz"), ("n.png", None)]
    assert [problem.rsplit("/", 1)[1] for problem in listing.problems] == [
        "lone.png: no mask has this name",
        "0.png: no image has this name",
    ]


def test_namesakes_are_not_guessed(tmp_path):
    touch(tmp_path, "images/a.png", "images/a.jpg", "masks/a.bmp", "images/b.png", "masks/b.png", "masks/b.jpg")
    touch(tmp_path, "images/p1/c.png", "images/p2/c.png", "masks/p2/c.png", "masks/p1/c.png")
    listing = find_samples(tmp_path)
    assert [(one.image.parent.name, one.mask.parent.name) for one in listing.samples] == [("p1", "p1"), ("p2", "p2")]
    assert sum("cannot tell" in problem for problem in listing.problems) == 3


@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), ("", "holds no image with a mask")])
def test_no_data_is_an_error(tmp_path, name, message):
    with pytest.raises(PolypError, match=message):
        find_samples(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "image,mask,group\nin/é.png,gt/é.png,007\nin/b.png,none,8\n",
        "\ufeffGroup; Image ;MASK;Notes\r\n007;in\\é.png;gt\\é.png;x\r\n;;;\r\n8;in\\b.png;None;\r\n",
        'Our study,,\n\nimage,mask,group\n"in/é.png", "gt/é.png", 007,\nin/b.png,none,8\n\n',
        "sep=\t\nimage\tmask\tgroup\nin/é.png\tgt/é.png\t007\nin/b.png\tnone\t8",
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    listing = find_samples(tmp_path / "list.csv")
    assert [(one.image, one.mask, one.group) for one in listing.samples] == [
        (tmp_path / "in/é.png", tmp_path / "gt/é.png", "007"),
        (tmp_path / "in/b.png", None, "8"),
    ]
    assert listing.problems == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,mask\na.png,\n", "line 2: a.png has no mask"),
        (b"file,label\na.png,b.png\n", "columns 'image' and 'mask'"),
        ("image,mask\né.png,é.png\n".encode("cp1252"), "CSV UTF-8"),
        (b'image,mask,note\na.png,b.png,ok\nc.png,d.png,"flat\n', "line 3: a quote"),
        (b'image,mask,note\na.png,b.png,"flat\nc.png,d.png,ok\ne.png,f.png,1" wide\n', "line 2: a quote"),
        (b'note;image;mask\n"flat;a.png;b.png\nwide";c.png;d.png\n', "line 2: a quote"),
    ],
)
def test_unclear_manifests_are_refused(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(PolypError, match=message):
        find_samples(tmp_path / "list.csv")


def manifest(folder, columns, *rows):
    lines = [f"image,mask,{columns}", *(f"{at}.png,none,{row}" for at, row in enumerate(rows))]
    (folder / "manifest.csv").write_text("\n".join(lines))
    return find_samples(folder)


@pytest.mark.parametrize("columns", ["x,patient_id", "x,Patient ID", "video,Subject", "x,CaseNo", "patient,group"])
def test_the_widest_column_that_names_a_group_is_used(tmp_path, columns):
    assert [one.group for one in manifest(tmp_path, columns, "a,P 1", "b,p  1").samples] == ["p 1", "p 1"]


@pytest.mark.parametrize("column", ["group", "patient", "split"])
def test_merged_cells_are_named(tmp_path, column):
    (problem,) = manifest(tmp_path, column, "test", "", "train", "").problems
    assert f"line(s) 3, 5: the {column} cell is empty" in problem


def test_a_comment_may_have_several_lines(tmp_path):
    assert len(manifest(tmp_path, "note", '"flat,\nsee above, later"', "ok").samples) == 2


def test_a_manifests_splits(tmp_path):
    listing = manifest(tmp_path, "Set", "Training", "val", "test_2", "external")
    assert [one.split for one in listing.samples] == ["train", "validation", "test", "test"]
    assert {one.split for one in manifest(tmp_path, "split", "site A", "site B").samples} == {None}


@pytest.mark.parametrize(
    "pattern",
    ["{role}/{split}", "{split}/{role}", "{split}_{role}", "{role}/Kvasir/{split}2017", "test_run/{split}/{role}"],
)
def test_splits_are_found_in_the_names_of_folders(tmp_path, pattern):
    splits = {"Train": "train", "valid": "validation", "testset": "test"}
    touch(
        tmp_path,
        *(pattern.format(role=role, split=split) + "/a.png" for role in ("images", "masks") for split in splits),
    )
    listing = find_samples(tmp_path)
    assert listing.problems == []
    assert len({one.subset for one in listing.samples}) == 3
    for one in listing.samples:
        assert [one.split] == [split for name, split in splits.items() if name in str(one.mask.relative_to(tmp_path))]


@pytest.mark.parametrize(("count", "groups"), [(2, {None}), (4, {"p0", "p1", "p2", "p3", "n"})])
def test_many_subfolders_are_groups(tmp_path, count, groups):
    touch(tmp_path, *(f"{role}/P{at}/clip/a.png" for role in ("images", "masks") for at in range(count)))
    touch(tmp_path, "polyp-free/n/a.png")
    assert {one.group for one in find_samples(tmp_path).samples} == groups
    (tmp_path / "polyp-monai.yaml").write_text("group: none")
    assert {one.group for one in find_samples(tmp_path).samples} == {None}


def test_a_group_in_two_splits_is_a_problem(phantoms, tmp_path):
    rows = [f"{phantoms}/images/phantom-00{at}.png,none,P1,{split}" for at, split in enumerate(("train", "test"))]
    (tmp_path / "list.csv").write_text("\n".join(["image,mask,patient,split", *rows]))
    (problem,) = check_data([tmp_path / "list.csv"]).problems
    assert "'p1' is in train" in problem


def test_each_sample_is_handed_on_as_it_is_decoded(phantoms):
    seen = {}
    report = check_data([phantoms], lambda sample, frame, mask: seen.update({sample: mask.mean()}))
    assert seen == {entry.sample: pytest.approx(entry.coverage) for entry in report.checked}


def test_the_reported_cases(real_data):
    cases = real_data.parent / "cases"
    report = check_data([cases / "mask-bool-tiff"])
    assert (report.problems, len(report.checked)) == ([], 3)
    assert all(0 < entry.coverage < 0.5 for entry in report.checked)
    splits = [one.split for one in find_samples(cases / "layout-split-inside").samples]
    assert [splits.count(split) for split in ("train", "validation", "test")] == [5, 1, 2]
    with pytest.raises(PolypError, match="line 2: a quote"):
        find_samples(cases / "manifests/open-quote.csv")
    assert [one.group for one in find_samples(cases / "manifests/patient-column.csv").samples] == ["p0"] * 2 + [
        "p1"
    ] * 2
    assert "line(s) 3, 5" in find_samples(cases / "manifests/merged-cells.csv").problems[0]


def test_check_names_each_fault(phantoms, tmp_path, capsys):
    assert cli("check", phantoms) == 0
    data = shutil.copytree(phantoms, tmp_path / "train")
    (data / "images/phantom-000.png").write_bytes((data / "images/phantom-000.png").read_bytes()[:900])
    Image.open(data / "masks/phantom-001.png").resize((50, 40)).save(data / "masks/phantom-001.png")
    shutil.copy(data / "images/phantom-002.png", data / "masks")
    for role in ("images", "masks"):
        (tmp_path / "test" / role).mkdir(parents=True)
        Image.open(data / role / "phantom-004.png").save(tmp_path / "test" / role / "copy.bmp")
    assert cli("check", data, tmp_path / "test") == 1
    printed = capsys.readouterr().out
    for expected in ("000.png: cannot be read", "mask is 50x40", "002.png: has several values", "in another split"):
        assert expected in printed


def test_the_public_sets_as_published(real_data):
    report = check_data([real_data / "as-published"])
    assert report.problems == []
    assert len(report.checked) == 5
    for entry in report.checked:
        name = entry.sample.image.stem
        recoded = real_data / ("train/CVC-ClinicDB" if "Clinic" in entry.sample.subset else "test/CVC-ColonDB")
        expected = read_sample(Sample(recoded / f"images/{name}.webp", recoded / f"masks/{name}.png", ""))
        assert all(map(np.array_equal, read_sample(entry.sample), expected))
