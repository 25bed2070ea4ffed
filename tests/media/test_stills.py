import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import MediaError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.pixels import to_uint8
from polyp_monai.media.sources import open_source, read_image

FRAME = make_phantom(7)[0]
IMAGE = Image.fromarray(FRAME)


def rotated(path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    IMAGE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, **options)


def deep(top):
    return np.rint(FRAME * (top / 255)).astype(np.uint16)


LOSSLESS = {
    "a.PNG": IMAGE.save,
    "a.bmp": IMAGE.save,
    "a.webp": lambda path: IMAGE.save(path, lossless=True),
    "lzw.tiff": lambda path: IMAGE.save(path, compression="tiff_lzw"),
    "alpha.png": IMAGE.convert("RGBA").save,
    "misnamed.jpg": lambda path: IMAGE.save(path, "PNG"),
    "turned.png": rotated,
    "turned.tif": rotated,
    "16.png": lambda path: cv2.imwrite(path, deep(65535)[..., ::-1]),
    "10.png": lambda path: cv2.imwrite(path, deep(1023)[..., ::-1]),
    "16.tif": lambda path: tifffile.imwrite(path, deep(65535)),
    "12.tif": lambda path: tifffile.imwrite(path, deep(4095), compression="zlib"),
    "planar16.tif": lambda path: tifffile.imwrite(path, deep(65535).transpose(2, 0, 1), photometric="rgb"),
    "float.tif": lambda path: tifffile.imwrite(path, FRAME / np.float32(255), photometric="rgb"),
    "lzw16.tif": lambda path: tifffile.imwrite(path, deep(4095), compression="lzw", predictor=True),
    "turned16.tif": lambda path: tifffile.imwrite(path, np.rot90(deep(1023)), extratags=[(274, "H", 1, 6)]),
    "called-grey-lzw.tif": lambda path: tifffile.imwrite(
        path, FRAME, photometric="minisblack", planarconfig="contig", compression="lzw"
    ),
    "zstd.tif": lambda path: tifffile.imwrite(path, FRAME, compression="zstd"),
    "webp.tif": lambda path: tifffile.imwrite(path, FRAME, compression="webp", compressionargs={"lossless": True}),
    "jpeg2000.tif": lambda path: tifffile.imwrite(path, FRAME, compression="jpeg2000"),
    "a.jp2": IMAGE.save,
    "a.ppm": IMAGE.save,
    "misnamed.mp4": lambda path: IMAGE.save(path, "PNG"),
    "called-grey.tif": lambda path: tifffile.imwrite(path, FRAME, photometric="minisblack", planarconfig="contig"),
}
LOSSY = {
    "a.JPEG": lambda path: IMAGE.save(path, quality=90),
    "a.jfif": lambda path: IMAGE.save(path, quality=90),
    "turned.jpg": lambda path: rotated(path, quality=90),
    "cmyk.jpg": lambda path: IMAGE.convert("CMYK").save(path, quality=90),
    "palette.png": IMAGE.quantize(256).save,
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_forms_give_the_same_pixels(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), FRAME)


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_forms_give_the_same_mask(tmp_path, name, segmenter):
    LOSSY[name](tmp_path / name)
    assert segmenter(FRAME).polyps
    assert dice(segmenter(tmp_path / name).mask, segmenter(FRAME).mask) >= 0.95
    assert np.array_equal(segmenter(Image.open(tmp_path / name)).mask, segmenter(tmp_path / name).mask)


def test_grey_forms(tmp_path):
    grey = np.asarray(IMAGE.convert("L"))
    for image in (IMAGE.convert("L"), IMAGE.convert("LA"), Image.fromarray(grey * np.uint16(257))):
        image.save(tmp_path / "grey.png")
        assert np.array_equal(read_image(tmp_path / "grey.png"), np.dstack([grey] * 3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientations(tmp_path, orientation):
    """Raw grey is Pillow's to read, and deep colour is tifffile's."""
    grey, exif = FRAME[..., 0], Image.Exif()
    exif[274] = orientation
    Image.fromarray(grey).save(tmp_path / "grey.png", exif=exif)
    tifffile.imwrite(tmp_path / "grey.tif", grey, extratags=[(274, "H", 1, orientation)])
    tifffile.imwrite(tmp_path / "deep.tif", deep(65535), extratags=[(274, "H", 1, orientation)])
    for name in ("grey.tif", "deep.tif"):
        assert np.array_equal(read_image(tmp_path / name)[..., 0], read_image(tmp_path / "grey.png")[..., 0])


def test_further_pages_are_not_dropped(tmp_path):
    IMAGE.save(tmp_path / "pages.tif", save_all=True, append_images=[IMAGE.rotate(180)])
    assert np.array_equal(
        [one.pixels for one in open_source(tmp_path / "pages.tif").frames], [FRAME, FRAME[::-1, ::-1]]
    )
    with pytest.raises(MediaError, match="is a stack"):
        read_image(tmp_path / "pages.tif")


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    (LOSSLESS | LOSSY)[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(MediaError, match=name):
        read_image(path)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    IMAGE.save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(MediaError, match="over the limit of 64,000,000"):
        read_image(tmp_path / "huge.png")


@given(st.integers(128, 59_000), st.floats(1, 1.1))
def test_like_peaks_give_like_pictures(peak, factor):
    first, second = (int(to_uint8(np.array([one], np.uint16))[0]) for one in (peak, peak * factor))
    assert first >= 127
    assert abs(first - second) <= 30


@pytest.mark.parametrize("peak", [300, 1100, 3800, 4300, 16_383])
def test_a_dark_16_bit_picture_keeps_its_polyp(tmp_path, segmenter, peak):
    cv2.imwrite(tmp_path / "dark.png", np.rint(FRAME[..., ::-1] * (peak / int(FRAME.max()))).astype(np.uint16))
    # It may be read at half the brightness, in which the tests' small model draws a tighter outline.
    assert dice(segmenter(tmp_path / "dark.png").mask, segmenter(FRAME).mask) >= 0.75


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_no_more(tmp_path, options):
    IMAGE.save(path := tmp_path / "a.jpg", quality=90, **options)
    whole, content = read_image(path), path.read_bytes()
    path.write_bytes(content[:-2])
    assert np.array_equal(read_image(path), whole)
    restart = content.find(b"\xff\xd3", 1000) if "restart_marker_rows" in options else 1000
    for kept in (restart, len(content) // 2, len(content) - 40):
        path.write_bytes(content[:kept])
        with pytest.raises(MediaError, match="cut short"):
            read_image(path)
