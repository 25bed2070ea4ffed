"""SEGs and key frames of sources that do not conform."""

import subprocess
import sys

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, config, uid
from pydicom.valuerep import validate_value

from polyp_monai.media.dicom_identity import conforming
from polyp_monai.media.dicom_seg import write_result
from polyp_monai.media.sources import open_source, why_not_source
from tests.support import dicom, dicom_errors, drifting_frames, save, video_dicom

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FRAMES = drifting_frames(2)
NAMES = {
    "\\ISO 2022 IR 87": "Yamada^Tarou=山田^太郎=やまだ^たろう",
    "\\ISO 2022 IR 149": "Hong^Gildong=洪^吉洞",
    "GB18030": "Wang^XiaoDong=王^小东",
    "ISO_IR 144": "Иванов^Иван",
    "ISO_IR 100": "Zoë",
}
ODD = {
    "PatientSex": [("U", ""), ("female", "F")],
    "PatientBirthDate": [("00000000", ""), ("1961-03-04", "19610304"), ("04/03/1961", ""), ("19610231", "")],
    "StudyDate": [("2020.01.02", "20200102")],
    "StudyTime": [("10:11:12", "101112"), ("9:05", "0905"), ("250000", "")],
    "AccessionNumber": [("A" * 20, "")],
    "PatientName": [("a^b^c^d^e^f", "a^b^c^d^e"), ("Smith\\John", "Smith John")],
    "PatientAge": [("61", None)],
}


def results(path, model="model"):
    source = open_source(path)
    frame = next(source.frames)
    written = write_result(path.parent, path.name, source, frame, frame.pixels[..., 0] > 150, model)
    return [path.parent / name for name in written.values()]


def both_kinds(folder, **tags):
    """A still's SEG, and a video's SEG and key frame."""
    video = video_dicom(folder, FRAMES)
    video.update(tags)
    return results(save(dicom(FRAMES[0], **tags), folder / "still")) + results(save(video, folder / "video"))


@pytest.mark.parametrize("character_set", NAMES)
def test_a_name_survives_any_character_set(tmp_path, character_set):
    for path in both_kinds(tmp_path, SpecificCharacterSet=character_set, PatientName=NAMES[character_set]):
        assert pydicom.dcmread(path).PatientName == NAMES[character_set]
        assert dicom_errors(path) == []


@pytest.mark.parametrize("index", range(4))
def test_odd_values_are_put_right_or_left_empty(tmp_path, index):
    cases = {keyword: values[index] for keyword, values in ODD.items() if index < len(values)}
    for path in both_kinds(tmp_path, **{keyword: odd for keyword, (odd, _) in cases.items()}):
        result = pydicom.dcmread(path)
        assert [result.get(keyword) for keyword in cases] == [right for _, right in cases.values()]
        assert dicom_errors(path) == []


@given(st.sampled_from(sorted(ODD)), st.text("0129:.-/ ^=\\AMé\n", max_size=12))
def test_any_value_comes_out_valid(keyword, text):
    header = Dataset()
    setattr(header, keyword, text)
    validate_value(header[keyword].VR, conforming(header, keyword), config.RAISE)


def test_a_source_without_study_series_or_patient_gets_a_valid_seg(tmp_path):
    dataset = dicom(FRAMES[0], FrameOfReferenceUID=uid.generate_uid(), NumberOfFrames=1)
    del dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.PatientName, dataset.PatientID
    assert dicom_errors(*results(save(dataset, tmp_path / "bare"))) == []


def test_a_study_has_one_seg_series_and_a_repeat_the_same_uids(tmp_path):
    paths = both_kinds(tmp_path, StudyInstanceUID=uid.generate_uid(), IssuerOfPatientID="Ward")
    of_still, of_video, key = first = [pydicom.dcmread(path) for path in paths]
    assert of_still.SeriesInstanceUID == of_video.SeriesInstanceUID != key.SeriesInstanceUID
    assert [(one.IssuerOfPatientID, one.LossyImageCompression) for one in first] == [
        ("Ward", "00"),
        ("Ward", "01"),
        ("Ward", "01"),
    ]
    assert pydicom.dcmread(*results(tmp_path / "still")).SOPInstanceUID == of_still.SOPInstanceUID
    assert pydicom.dcmread(*results(tmp_path / "still", "other")).SeriesInstanceUID != of_still.SeriesInstanceUID
    assert {why_not_source(path) for path in paths} == {"is a result of polyp-monai"}


def test_the_key_frame_of_an_uncompressed_video_is_not_called_lossy(tmp_path):
    video = dicom(np.stack(FRAMES), sop_class=uid.VideoEndoscopicImageStorage, FrameTime=40, PixelAspectRatio=[3, 4])
    key = pydicom.dcmread(results(save(video, tmp_path / "video"))[1])
    assert (key.LossyImageCompression, key.PixelAspectRatio) == ("00", [3, 4])


def test_the_seg_of_an_unusable_still_says_so(tmp_path):
    source = open_source(save(dicom(FRAMES[0]), tmp_path / "still"))
    frame, empty = next(source.frames), np.zeros(FRAMES[0].shape[:2], bool)
    path = tmp_path / write_result(tmp_path, "a", source, frame, empty, "model", reason="not endoscopy")["seg"]
    assert pydicom.dcmread(path).ContentDescription.startswith("Not assessed: not endoscopy")
    assert dicom_errors(path) == []


def test_no_patient_detail_is_printed_or_logged(tmp_path):
    """In a process of its own, because pytest replaces the filters for warnings."""
    tags = {"PatientName": "Secretname", "PatientBirthDate": "1961-03-04", "PatientID": "Secret" * 12}
    content = save(dicom(FRAMES[0], **tags), tmp_path / "odd.dcm").read_bytes()
    (tmp_path / "undecodable.dcm").write_bytes(
        content.replace(b"ISO_IR 100", b"ISO_IR 192").replace(b"tname", b"t\xff\xfeme")
    )
    (tmp_path / "run-on.dcm").write_bytes(content.replace(b"CS\2\0ES", b"CS\x14\0ES").replace(b"77.1.1", b"77.1.9"))
    counted = save(dicom(FRAMES[0], NumberOfFrames=19610304), tmp_path / "count.dcm")
    counted.write_bytes(counted.read_bytes().replace(b"19610304", b"Secret  "))
    script = """
import logging, pathlib
logging.basicConfig(level="DEBUG")
from polyp_monai.media.dicom_seg import write_result
from polyp_monai.media.sources import open_source
for path in sorted(pathlib.Path().glob("*.dcm")):
    try:
        frame = next((source := open_source(path)).frames)
        print(write_result(pathlib.Path("out"), path.stem, source, frame, frame.pixels[..., 0] > 0, "model"))
    except Exception:
        logging.exception("refused")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout.count("seg.dcm"), done.stderr.count("ERROR:root:refused")) == (2, 2)
    assert "Secret" not in done.stderr
    assert "1961" not in done.stderr
