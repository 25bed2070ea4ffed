import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import MediaError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.masks import read_mask

FRAME, MASK = make_phantom(7, 400, 320)
ONES = MASK.astype(np.uint8)


def coloured(inside, outside=None):
    return Image.fromarray(np.where(MASK[..., None], inside, outside or [0] * len(inside)).astype(np.uint8))


def palette(path):
    image = Image.fromarray(ONES)
    image.putpalette([0, 0, 0, 128, 0, 0])
    image.save(path)


FORMS = {
    "ones.png": Image.fromarray(ONES).save,
    "bits.png": Image.fromarray(MASK).save,
    "full.bmp": Image.fromarray(ONES * 255).save,
    "deep.png": Image.fromarray(ONES * np.uint16(65535)).save,
    "float.tif": Image.fromarray(MASK.astype(np.float32)).save,
    "green.png": coloured([0, 255, 0]).save,
    "opaque.png": coloured([255, 0, 0, 255], [0, 0, 0, 255]).save,
    "layer.png": coloured([0, 0, 0, 255]).save,
    "white-layer.png": coloured([255, 0, 0, 128], [255, 255, 255, 0]).save,
    "palette.png": palette,
    "halo.jpg": lambda path: coloured([255, 255, 255]).save(path, quality=60),
    "red.jpg": coloured([255, 0, 0]).save,
    "slicer.nii.gz": lambda path: nibabel.save(nibabel.Nifti1Image(ONES.T[..., None], np.eye(4)), path),
    "slicer.nrrd": lambda path: nrrd.write(str(path), ONES.T[..., None]),
}


@pytest.mark.parametrize("name", FORMS)
def test_mask_forms(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert dice(read_mask(tmp_path / name), MASK) >= (0.98 if name.endswith("jpg") else 1)


def two_classes(low, high):
    labels = ONES * high
    labels[:30, :30] = low
    return Image.fromarray(labels)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (two_classes(1, 2), "several values"),
        (two_classes(128, 255), "several values"),
        (two_classes(1, 255), "several values"),
        (Image.fromarray(FRAME), "several values"),
        (Image.fromarray(255 - ONES * 255), "inverted"),
        (coloured([255, 0, 0], [255, 255, 255]), "inverted"),
    ],
)
def test_an_ambiguous_mask_gets_a_message(tmp_path, image, message):
    image.save(tmp_path / "mask.png")
    with pytest.raises(MediaError, match=rf"mask\.png: .*{message}"):
        read_mask(tmp_path / "mask.png")


def test_a_volume_is_not_a_mask(tmp_path):
    nrrd.write(str(tmp_path / "volume.nrrd"), np.zeros((8, 8, 3), np.uint8))
    with pytest.raises(MediaError, match=r"shape \(8, 8, 3\)"):
        read_mask(tmp_path / "volume.nrrd")
