import io

import highdicom as hd
import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import can_leap, open_source, read_image
from tests.support import cli, dicom, dicom_errors, drifting_frames, encapsulated, read_all, records, save, video_dicom

FRAMES = drifting_frames(12)
FRAME = FRAMES[0]


def coded(frame, *arguments, **options):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, *arguments, **options)
    return buffer.getvalue()


def rle():
    dataset = dicom(FRAME)
    dataset.compress(uid.RLELossless)
    return dataset


def palette():
    image = Image.fromarray(FRAME).quantize(256)
    dataset = dicom(np.asarray(image), "PALETTE COLOR", uid.SecondaryCaptureImageStorage)
    table = np.resize(image.getpalette(), (256, 3)).astype("<u2") * 257
    for channel, name in enumerate(("Red", "Green", "Blue")):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", table[:, channel].tobytes())
    return dataset


def jpeg_video():
    dataset = dicom(np.stack(FRAMES), sop_class=uid.VideoEndoscopicImageStorage, FrameTime=40)
    return encapsulated(
        dataset, uid.JPEGBaseline8Bit, [coded(one, "JPEG", quality=95) for one in FRAMES], "YBR_FULL_422"
    )


def jpeg(content, photometric, syntax=uid.JPEGBaseline8Bit, **tags):
    return encapsulated(dicom(FRAME), syntax, [content], photometric, **tags)


def without_markers(content, *replacement):
    """A JPEG without its first segment, which is JFIF's or Adobe's and tells the colour space."""
    return b"".join([content[:2], *replacement, content[4 + int.from_bytes(content[4:6]) :]])


def unmarked_rgb():
    content = without_markers(coded(FRAME, "JPEG", quality=95, keep_rgb=True))
    for named, numbered in ((b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3"), (b"\3R\0G\0B", b"\3\1\0\2\0\3")):
        assert named in content
        content = content.replace(named, numbered, 1)
    return content


def lossless(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, colorspace="RGB", outcolorspace="RGB")


JPEG = coded(FRAME, "JPEG", quality=95)
ADOBE_YCBCR = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\1"
YBR = convert_color_space(FRAME, "RGB", "YBR_FULL")
STILLS = {
    "jpeg-planar": lambda: jpeg(JPEG, "YBR_FULL_422", PlanarConfiguration=1),
    "jpeg-adobe": lambda: jpeg(without_markers(JPEG, ADOBE_YCBCR), "YBR_FULL_422"),
    "jpeg-called-rgb": lambda: jpeg(JPEG, "RGB"),
    "jpeg-unmarked-called-rgb": lambda: jpeg(without_markers(JPEG), "RGB"),
    "jpeg-unmarked-444": lambda: jpeg(without_markers(coded(FRAME, "JPEG", quality=95, subsampling=0)), "YBR_FULL"),
    "jpeg-rgb-called-ybr": lambda: jpeg(coded(FRAME, "JPEG", quality=95, keep_rgb=True), "YBR_FULL"),
    "jpeg-unmarked-rgb": lambda: jpeg(unmarked_rgb(), "RGB"),
    "jpeg-unended": lambda: jpeg(JPEG[:-2], "YBR_FULL_422"),
    "lossless": lambda: jpeg(lossless(FRAME), "RGB", uid.JPEGLosslessSV1, PlanarConfiguration=1),
    "ybr-lossless": lambda: jpeg(lossless(YBR), "YBR_FULL", uid.JPEGLosslessSV1),
    "ls": lambda: jpeg(imagecodecs.jpegls_encode(FRAME), "RGB", uid.JPEGLSLossless),
    "htj2k": lambda: jpeg(imagecodecs.htj2k_encode(FRAME, reversible=True), "YBR_RCT", uid.HTJ2KLossless),
    "rgb": lambda: dicom(FRAME),
    "capture": lambda: dicom(FRAME, sop_class=uid.SecondaryCaptureImageStorage, Modality="OT"),
    "planar": lambda: dicom(FRAME, PlanarConfiguration=1, PixelData=FRAME.transpose(2, 0, 1).tobytes()),
    "ybr": lambda: dicom(convert_color_space(FRAME, "RGB", "YBR_FULL"), "YBR_FULL"),
    "palette": palette,
    "rle": rle,
    "jpeg": lambda: encapsulated(
        dicom(FRAME), uid.JPEGBaseline8Bit, [coded(FRAME, "JPEG", quality=95)], "YBR_FULL_422"
    ),
    "j2k": lambda: encapsulated(
        dicom(FRAME), uid.JPEG2000Lossless, [coded(FRAME, "JPEG2000", no_jp2=True, mct=1)], "YBR_RCT"
    ),
}


@pytest.mark.parametrize("form", STILLS)
def test_stills(tmp_path, form):
    pixels = read_image(save(STILLS[form](), tmp_path / "IM0001"))
    assert np.abs(pixels - FRAME.astype(int)).mean() <= (2 if form.startswith(("ybr", "palette", "jpeg")) else 0)


@pytest.fixture(params=["jpeg", "libx264", "mpeg2video"])
def video(request, tmp_path):
    dataset = jpeg_video() if request.param == "jpeg" else video_dicom(tmp_path, FRAMES, request.param)
    return save(dataset, tmp_path / "1.2.840.99")


def test_videos(video):
    frames = list(open_source(video).frames)
    assert [frame.time * 25 for frame in frames] == list(range(12))
    assert np.abs(np.stack([frame.pixels for frame in frames]) - np.array(FRAMES, int)).mean() < 4
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    with pytest.raises(MediaError, match=r"1\.2\.840\.99"):
        list(open_source(video).frames)


def test_a_video_with_fewer_frames_than_it_states_is_incomplete(video):
    dataset = pydicom.dcmread(video)
    dataset.NumberOfFrames = 14
    frames, lost, error = read_all(save(dataset, video))
    assert (len(frames), [loss[:3] for loss in lost]) == (12, [("cut short", 12, 13)])
    assert "frames 12 to 13 at 0.48 s" in error


def test_a_video_can_be_read_from_a_frame_or_a_time(video):
    assert [frame.number for frame in read_all(video, start=9)[0]] == [9, 10, 11]
    assert [frame.time * 25 for frame in read_all(video, seek=0.4)[0]] == [10, 11]
    assert can_leap(video) == (pydicom.dcmread(video).file_meta.TransferSyntaxUID != uid.MPEG2MPML)


@pytest.mark.parametrize("pieces", [1, 3])
def test_frames_after_a_bad_one_keep_their_numbers(tmp_path, pieces):
    pictures = [coded(one, "JPEG", quality=95) for one in FRAMES]
    pictures[4] = pictures[4][:2000]
    dataset = jpeg_video()
    dataset.PixelData = pydicom.encaps.encapsulate(pictures, pieces, has_bot=False)
    frames, lost, _ = read_all(save(dataset, tmp_path / "video"))
    assert [frame.number for frame in frames] == [*range(4), *range(5, 12)]
    assert [loss.as_json() for loss in lost] == [
        {"cause": "missing", "first_frame": 4, "last_frame": 4, "start": 0.16, "end": 0.16}
    ]


def test_an_uncompressed_video_that_breaks_off_keeps_its_frames(tmp_path):
    path = save(dicom(np.stack(FRAMES), sop_class=uid.VideoEndoscopicImageStorage, FrameTime=40), tmp_path / "video")
    path.write_bytes(path.read_bytes()[: -FRAME.size * 5 // 2])
    frames, lost, _ = read_all(path)
    assert (len(frames), [loss[:3] for loss in lost]) == (9, [("cut short", 9, 11)])


@pytest.mark.parametrize("form", ["jpeg", "jpeg-unmarked-rgb", "lossless", "ls", "j2k", "htj2k", "rle"])
def test_a_compressed_still_that_breaks_off_is_refused(tmp_path, form):
    path = save(STILLS[form](), tmp_path / "cut.dcm")
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(MediaError, match=r"cut\.dcm"):
        read_image(path)


def test_a_stated_depth_is_used(tmp_path):
    dataset = dicom(FRAME)
    dataset.set_pixel_data(np.rint(FRAME // 5 * (4095 / 255)).astype(np.uint16), "RGB", 12)
    assert np.array_equal(read_image(save(dataset, tmp_path / "dark")), FRAME // 5)


@pytest.mark.parametrize("kept", [140, 300, 420, 600, 5000])
def test_a_truncated_still_is_an_error_and_not_a_skip(tmp_path, kept):
    path = save(dicom(FRAME), tmp_path / "cut.dcm")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(MediaError) as caught:
        read_image(path)
    assert not isinstance(caught.value, NotEndoscopyError)


@pytest.fixture(scope="module")
def study(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("study")
    (source := folder / "in").mkdir()
    for form in ("rgb", "jpeg", "palette"):
        save(STILLS[form](), source / form)
    save(dicom(FRAME[:159, :199] * 0), source / "black.dcm")
    save(video_dicom(source, FRAMES), source / "video")
    save(dicom(FRAME[..., 0], "MONOCHROME2", uid.CTImageStorage, Modality="CT"), source / "ct")
    save(dicom(FRAME, sop_class=uid.SecondaryCaptureImageStorage, Modality="CT"), source / "dose-screen")
    (source / "README.txt").write_text("Exported by a PACS")
    assert cli("predict", source, "-o", folder / "out", "--model", bundle) == 0
    return folder


def test_other_files_are_named_and_skipped(study):
    assert {line["name"] for line in records(study / "out/results.jsonl")} == {
        "rgb",
        "jpeg",
        "palette",
        "black.dcm",
        "video",
    }
    report = (study / "out/report.html").read_text()
    assert all(text in report for text in ("ct: is CT Image Storage", "dose-screen: is", "README.txt: is not"))


def test_a_seg_reads_back_to_the_mask_and_refers_to_its_source(study):
    stills = [line for line in records(study / "out/results.jsonl") if "frame" not in line]
    assert sorted(bool(line["polyps"]) for line in stills) == [False, True, True, True]
    for line in stills:
        source, seg = pydicom.dcmread(line["source"]), hd.seg.segread(study / "out" / line["seg"])
        mask = seg.get_pixels_by_source_instance([source.SOPInstanceUID])[0, ..., 0]
        assert np.array_equal(mask, read_mask(study / "out" / line["mask"]))
        assert (seg.StudyInstanceUID, seg.PatientName) == (source.StudyInstanceUID, "Müller^Phantom")


def test_a_video_finding_has_a_key_frame_and_its_seg(study):
    (finding,) = records(study / "out/findings.jsonl")
    key, video = (pydicom.dcmread(path) for path in (study / "out" / finding["key_frame"], finding["source"]))
    (reference,) = key.SourceImageSequence
    assert reference.ReferencedSOPInstanceUID == video.SOPInstanceUID
    assert reference.ReferencedFrameNumber == finding["best_frame"] + 1
    assert key.PatientName == pydicom.dcmread(study / "out" / finding["seg"]).PatientName == "Müller^Phantom"
    assert np.array_equal(key.pixel_array, list(open_source(finding["source"]).frames)[finding["best_frame"]].pixels)
    mask = hd.seg.segread(study / "out" / finding["seg"]).get_pixels_by_source_instance([key.SOPInstanceUID])
    assert np.array_equal(mask[0, ..., 0], read_mask(study / f"out/masks/video/frame-{finding['best_frame']:06d}.png"))


def test_dciodvfy_finds_no_error(study):
    written = list((study / "out/dicom").rglob("*.dcm"))
    assert len(written) == 6
    for path in written:
        assert dicom_errors(path) == []
