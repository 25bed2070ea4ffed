"""What `deploy` adds to a batch. The loop's tests hold its masks equal to the other integrations'."""

import json
import shutil
import subprocess
import sys

import highdicom as hd
import pytest
from pydicom import uid

from polyp_monai.batch.predict import predict
from polyp_monai.integrations.environments import DEPLOY
from polyp_monai.integrations.findings import collect_instances, write_findings
from tests.support import dicom, dicom_errors, drifting_frames, save, video_dicom

FRAMES = drifting_frames(8)


def patient(folder, name, **tags):
    folder.mkdir(exist_ok=True)
    save(dataset := dicom(FRAMES[0], PatientName=name, PatientID=name, **tags), folder / f"{len(name)}.dcm")
    return dataset


@pytest.mark.skipif(not DEPLOY.folder.exists(), reason="run `make setup`")
def test_a_used_output_folder_shows_only_the_new_study(bundle, segmenter, tmp_path):
    out = tmp_path / "out"
    for folder in ("kept", "gone"):
        patient(tmp_path / folder, "Earlier")
    predict(segmenter, [tmp_path / "kept", tmp_path / "gone"], out)
    write_findings(out, segmenter, *collect_instances(out, tmp_path), [], [], 0)
    assert len(list(out.rglob("*.sr.dcm"))) == 2
    shutil.rmtree(tmp_path / "gone")

    still = patient(tmp_path / "new", "Secretname")
    video = video_dicom(tmp_path, FRAMES)
    video.update({keyword: still.get(keyword) for keyword in ("StudyInstanceUID", "PatientID", "PatientName")})
    save(video, tmp_path / "new/video")
    command = [sys.executable, "-m", "polyp_monai.cli", "deploy", "-i", tmp_path / "new", "-o", out, "-m", bundle]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Secretname" not in done.stdout + done.stderr

    findings = json.loads((out / "findings.json").read_text())
    assert [one["SOPInstanceUID"] for one in findings["instances"]] == [still.SOPInstanceUID, video.SOPInstanceUID]
    assert [one["usable_frames"] for one in findings["instances"]] == [1, 8]
    (path,) = out.rglob("*.sr.dcm")
    assert [out / name for name in findings["reports"]] == [path]
    report = hd.sr.srread(path)
    assert (report.PatientName, len(report.content.get_planar_roi_measurement_groups())) == ("Secretname", 2)
    assert dicom_errors(path) == []


def test_two_patients_never_share_a_report(segmenter, tmp_path):
    study = uid.generate_uid()
    for name in ("One", "Other"):
        patient(tmp_path / "in", name, StudyInstanceUID=study)
    predict(segmenter, [tmp_path / "in"], out := tmp_path / "out")
    (refusal,) = write_findings(out, segmenter, *collect_instances(out, tmp_path / "in"), [], [], 0)
    assert "several Patient IDs" in refusal
    assert not list(out.rglob("*.sr.dcm"))


def test_a_study_without_findings_gets_a_valid_report(segmenter, tmp_path):
    save(dicom(FRAMES[0] * 0), tmp_path / "black")
    predict(segmenter, [tmp_path / "black"], out := tmp_path / "out")
    write_findings(out, segmenter, *collect_instances(out, tmp_path / "black"), [], [], 0)
    (path,) = out.rglob("*.sr.dcm")
    assert hd.sr.srread(path).content.get_planar_roi_measurement_groups() == []
    assert dicom_errors(path) == []
