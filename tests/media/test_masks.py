import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from matplotlib.image import imsave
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
    "boolean.tif": lambda path: tifffile.imwrite(path, MASK),
    "boolean-bare.tif": lambda path: tifffile.imwrite(path, MASK, metadata=None),
    "inverting-table.tif": lambda path: tifffile.imwrite(path, ONES * 255, photometric="miniswhite", imagej=True),
    "fax.tif": lambda path: Image.fromarray(MASK).save(path, compression="group4", tiffinfo={262: 0}),
    "grey-layer.png": Image.fromarray(np.dstack([ONES * 255] * 2)).save,
    "slicer.nii.gz": lambda path: nibabel.save(nibabel.Nifti1Image(ONES.T[..., None], np.eye(4)), path),
    "slicer.nrrd": lambda path: nrrd.write(str(path), ONES.T[..., None]),
}


@pytest.mark.parametrize("name", FORMS)
def test_mask_forms(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert dice(read_mask(tmp_path / name), MASK) >= (0.98 if name.endswith("jpg") else 1)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
@pytest.mark.parametrize("colours", ["viridis", "plasma", "magma", "inferno", "cividis", "jet", "turbo", "hot", "gray"])
def test_masks_saved_through_a_colour_map(tmp_path, colours, name):
    imsave(tmp_path / name, MASK, cmap=colours)
    assert dice(read_mask(tmp_path / name), MASK) >= (0.98 if name.endswith("jpg") else 1)
    imsave(tmp_path / name, MASK & False, cmap=colours)
    assert not read_mask(tmp_path / name).any()


def test_an_empty_boolean_tiff_is_empty(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", MASK & False)
    assert not read_mask(tmp_path / "mask.tif").any()


def test_an_unpainted_layer_is_empty(tmp_path):
    Image.new("RGBA", (40, 30), (255, 255, 255, 0)).save(tmp_path / "mask.png")
    assert not read_mask(tmp_path / "mask.png").any()


def at_the_edge():
    mask = np.zeros(MASK.shape, bool)
    mask[:150, :200] = True
    return mask


def through_viridis(values):
    return Image.fromarray(colormaps["viridis"](values / values.max(), bytes=True))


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
        (Image.fromarray(~at_the_edge()), "inverted"),
        (through_viridis(1 - ONES), "inverted"),
        (through_viridis(np.asarray(two_classes(1, 2))), "several values"),
        (Image.new("L", (40, 30), 255), "one colour"),
        (Image.new("RGB", (40, 30), (59, 76, 192)), "one colour"),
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
