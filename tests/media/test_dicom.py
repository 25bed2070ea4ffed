import io
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from polyp_monai.errors import MediaError, NotEndoscopyError
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import open_source, read_image
from tests.support import cli, dicom, drifting_frames, encapsulated, records, save, video_dicom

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


STILLS = {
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
    assert np.abs(pixels - FRAME.astype(int)).mean() <= (2 if form in ("ybr", "palette", "jpeg") else 0)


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


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
def test_dciodvfy_finds_no_error(study):
    written = list((study / "out/dicom").rglob("*.dcm"))
    assert len(written) == 6
    for path in written:
        printed = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
        assert "Segmentation" in printed or "SCImage" in printed
        assert [line for line in printed.splitlines() if line.startswith("Error")] == []
