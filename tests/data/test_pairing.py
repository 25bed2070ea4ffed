import shutil

import numpy as np
import pytest
from PIL import Image

from polyp_monai.data.checks import check_data, read_pair
from polyp_monai.data.pairing import find_samples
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
        "image,mask,group\nin/é.png,gt/é.png,007\nin/b.png,none,\n",
        "\ufeffGroup; Image ;MASK;Notes\r\n007;in\\é.png;gt\\é.png;x\r\n;;;\r\n;in\\b.png;None;\r\n",
        'Our study,,\n\nimage,mask,group\n"in/é.png", "gt/é.png", 007,\nin/b.png,none\n\n',
        "sep=\t\nimage\tmask\tgroup\nin/é.png\tgt/é.png\t007\nin/b.png\tnone\t",
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    listing = find_samples(tmp_path / "list.csv")
    assert [(one.image, one.mask, one.group) for one in listing.samples] == [
        (tmp_path / "in/é.png", tmp_path / "gt/é.png", "007"),
        (tmp_path / "in/b.png", None, None),
    ]
    assert listing.problems == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,mask\na.png,\n", "line 2: a.png has no mask"),
        (b"file,label\na.png,b.png\n", "columns 'image' and 'mask'"),
        ("image,mask\né.png,é.png\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_unclear_manifests_are_refused(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(PolypError, match=message):
        find_samples(tmp_path / "list.csv")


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
        expected = read_pair(recoded / f"images/{name}.webp", recoded / f"masks/{name}.png")
        assert all(map(np.array_equal, read_pair(entry.sample.image, entry.sample.mask), expected))
