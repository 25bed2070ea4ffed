"""`pacs` against a real Orthanc."""

import json
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.masks import read_mask
from tests.integrations.orthanc import LOGIN, PLUGIN, Orthanc, relay
from tests.integrations.servers import wait_for
from tests.support import cli, dicom, dicom_errors, drifting_frames, records, save, video_dicom

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="orthanc-dicomweb is not installed")
FRAMES = drifting_frames(8)
HEALTHY = make_phantom(7, 200, 160, polyps=0)[0]
REFUSE = """
function ReceivedInstanceFilter(dicom)
  return not (io.open(FOLDER .. '/no-reports') and dicom.Modality == 'SR')
end
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orthanc")
    (folder / "refuse.lua").write_text(f"FOLDER = {json.dumps(str(folder))}\n{REFUSE}")
    with Orthanc(folder, LuaScripts=[str(folder / "refuse.lua")]) as orthanc:
        yield orthanc


@pytest.fixture
def orthanc(server, monkeypatch):
    monkeypatch.setenv("POLYP_PACS_USER", LOGIN[0])
    monkeypatch.setenv("POLYP_PACS_PASSWORD", LOGIN[1])
    if server.process.poll() is not None:
        server.start()
    server.empty()
    return server


@pytest.fixture
def pacs(bundle, tmp_path):
    """The command, in this process or started in one of its own."""

    def words(url, *more, out="out"):
        return ["pacs", url, "-o", tmp_path / out, "--model", bundle, *more]

    def start(*arguments):
        with (tmp_path / "log").open("a") as log:
            command = [sys.executable, "-m", "polyp_monai.cli", *map(str, words(*arguments))]
            started.append(subprocess.Popen(command, stdout=log, stderr=log))
        return started[-1]

    started = []
    yield SimpleNamespace(run=lambda *arguments, **options: cli(*words(*arguments, **options)), start=start)
    for process in started:
        process.kill()
        process.wait()


def still(frame=FRAMES[0], **tags):
    return dicom(frame, **{"PatientName": "Secretname", "StudyDate": "20260105", **tags})


@pytest.fixture
def study(orthanc, tmp_path):
    """Two stills with a polyp, one without, an H.264 video and a CT slice."""
    tags = {"StudyInstanceUID": uid.generate_uid(), "AccessionNumber": "A1", "PatientName": "Secretname"}
    video = video_dicom(tmp_path, FRAMES)
    video.update(tags)
    stills = [still(frame, **tags) for frame in (FRAMES[0], FRAMES[5], HEALTHY)]
    slice_ = dicom(HEALTHY[..., 0], "MONOCHROME2", uid.CTImageStorage, Modality="CT", **tags)
    orthanc.add(*stills, video, slice_)
    return SimpleNamespace(uid=tags["StudyInstanceUID"], stills=stills, video=video, tags=tags)


def fetches(requests):
    return [line for line in requests if re.search(r"/instances/\d", line)]


def of_modality(results, modality):
    return [result for result in results if result.Modality == modality]


def test_a_study_goes_in_and_its_results_come_back(orthanc, study, pacs, bundle, segmenter, tmp_path):
    before = orthanc.files()
    with relay(orthanc) as (url, requests):
        assert pacs.run(url, "--accession", "A1") == 0
        assert (orthanc.files(), len(fetches(requests))) == (before, 4)
        assert pacs.run(url, "--study", study.uid, "--store") == 0
        assert len(fetches(requests)) == 4
        assert {line.split()[0] for line in requests} == {"GET", "POST"}
    assert orthanc.files().items() >= before.items()
    assert len(orthanc.ask("GET", "/studies").json()) == 1
    assert not list((tmp_path / "out").rglob(f"{study.video.SOPInstanceUID}.dcm"))

    (tmp_path / "in").mkdir()
    for source in (*study.stills, study.video):
        save(source, tmp_path / "in" / source.SOPInstanceUID)
    assert cli("predict", tmp_path / "in", "-o", tmp_path / "local", "--model", bundle) == 0
    lines = {(line["name"], line.get("frame")): line for line in records(tmp_path / "local/results.jsonl")}

    results = orthanc.results()
    segs, (key,), (report,) = (of_modality(results, modality) for modality in ("SEG", "ES", "SR"))
    (origin,) = key.SourceImageSequence
    assert origin.ReferencedSOPInstanceUID == study.video.SOPInstanceUID
    expected = {one.SOPInstanceUID: lines[one.SOPInstanceUID, None] for one in study.stills}
    expected[key.SOPInstanceUID] = lines[study.video.SOPInstanceUID, origin.ReferencedFrameNumber - 1]
    assert len({seg.SeriesInstanceUID for seg in segs}) == 1
    masks = {}
    for seg in segs:
        (series,) = seg.ReferencedSeriesSequence
        masks[series.ReferencedInstanceSequence[0].ReferencedSOPInstanceUID] = seg.pixel_array
    assert masks.keys() == expected.keys()
    assert all(np.array_equal(masks[one], read_mask(tmp_path / "local" / expected[one]["mask"])) for one in masks)

    for result in results:
        assert (result.StudyInstanceUID, result.PatientName) == (study.uid, "Secretname")
        assert "unverified, research" in result.SeriesDescription
        assert dicom_errors(save(result, tmp_path / "result.dcm")) == []
    assert (report.VerificationFlag, report.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    content = hd.sr.srread(save(report, tmp_path / "report.dcm")).content
    (observer,) = content.get_observer_contexts()
    device = observer.observer_identifying_attributes
    assert (device.model_name, device.serial_number) == (segmenter.model.name, segmenter.fingerprint)
    groups = content.get_planar_roi_measurement_groups()
    assert len(groups) == 3
    for group in groups:
        (polyp,) = expected[group.roi.ContentSequence[0].referenced_sop_instance_uid]["polyps"]
        assert (group.roi.value[:-1] - 0.5).tolist() == polyp["outline"]
        assert group.get_measurements()[0].value == pytest.approx(100 * polyp["confidence"])


def test_a_repeat_stores_nothing_and_takes_no_result_as_input(orthanc, study, pacs):
    assert pacs.run(orthanc.url, "--store") == 0
    after = orthanc.files()
    with relay(orthanc) as (url, requests):
        assert pacs.run(url, "--store") == 0
        assert not fetches(requests)
        assert pacs.run(url, "--store", out="other") == 0
        assert len(fetches(requests)) == 4
        assert not [line for line in requests if line.startswith("POST")]

    def hide_the_maker(request, piece, answering):
        return piece.replace(b"polyp-monai", b" " * 11) if "?" in request else piece

    with relay(orthanc, hide_the_maker) as (url, requests):
        assert pacs.run(url, "--store") == 0
        assert len(fetches(requests)) == 1
    assert orthanc.files() == after
    assert pacs.run(orthanc.url, "--store", "--threshold", 0.4) == 1


def test_another_field_of_view_makes_other_objects(orthanc, pacs):
    orthanc.add(still())
    assert pacs.run(orthanc.url, "--store") == 0
    for _ in range(2):
        assert pacs.run(orthanc.url, "--store", "--field-of-view", "0,0,180,160", out="narrow") == 0
    assert sorted(result.Modality for result in orthanc.results()) == ["SEG", "SEG", "SR", "SR"]


def test_each_study_of_several_pages_is_done_once(orthanc, pacs, capsys):
    studies = [still(HEALTHY, StudyDate=f"2026010{day}", PatientID=str(day)) for day in range(1, 8)]
    orthanc.add(*studies, dicom(HEALTHY, sop_class=uid.SecondaryCaptureImageStorage, Modality="OT"))

    def shorten_pages(request, piece, answering):
        return piece.replace(b"limit=3", b"limit=2")

    with relay(orthanc, shorten_pages) as (url, requests):
        assert pacs.run(url, "--page-size", 3, "--date", "2026-01-02-", "--store") == 0
    assert len(fetches(requests)) == len(set(fetches(requests))) == 6
    for modality in ("SEG", "SR"):
        found = [result.StudyInstanceUID for result in of_modality(orthanc.results(), modality)]
        assert sorted(found) == sorted(study.StudyInstanceUID for study in studies[1:])

    with relay(orthanc, lambda _, piece, __: piece.replace(b"offset=3", b"offset=0")) as (url, _):
        assert pacs.run(url, "--page-size", 3) == 1
    assert "withholds further results" in capsys.readouterr().err


def test_a_search_that_finds_nothing(orthanc, study, pacs, capsys, tmp_path):
    assert pacs.run(orthanc.url, "--date", "19990101") == 0
    assert "No study" in capsys.readouterr().out
    assert pacs.run(orthanc.url, "--accession", "A*", "--study", "1.2.3") == 1
    assert capsys.readouterr().err.count("has no study") == 2
    assert pacs.run(orthanc.root + "/wrong") == 1
    assert "HTTP 404" in capsys.readouterr().err
    assert not list((tmp_path / "out").glob("[0-9]*"))


@pytest.mark.parametrize("victim", ["orthanc", "command"])
@pytest.mark.parametrize("moment", ["fetch", "store"])
def test_a_repeat_after_a_kill_ends_as_an_unbroken_run(orthanc, study, pacs, tmp_path, capsys, victim, moment):
    def contents():
        return {one.SOPInstanceUID: one.get("PixelData") or one.ContentSequence for one in orthanc.results()}

    def kill_midway(request, piece, answering):
        """In the body of the third instance, or when the third result is stored but not yet acknowledged."""
        if moment == "fetch":
            due = len(fetches(requests)) == 3 and not piece.startswith(b"HTTP/")
        else:
            due = sum(line.startswith("POST") for line in requests) == 3
        if answering and due and not killed:
            killed.append(request)
            (orthanc if victim == "orthanc" else command).kill()
            return None
        return piece

    killed = []
    with relay(orthanc, kill_midway) as (url, requests):
        if victim == "orthanc":
            assert pacs.run(url, "--store", "--retries", 0) == 1
            assert "could not be reached" in capsys.readouterr().err
            orthanc.start()
        else:
            command = pacs.start(url, "--store")
            assert command.wait(300) == -signal.SIGKILL
        assert len(orthanc.results()) == (0 if moment == "fetch" else 3)
        requests.clear()
        assert pacs.run(url, "--store") == 0
    assert len(fetches(requests)) == (0 if moment == "store" else 2 if victim == "orthanc" else 4)
    assert not (tmp_path / "out/.fetched").exists()
    assert len(records(tmp_path / "out" / study.uid / "results.jsonl")) == 3 + len(FRAMES)

    repaired = contents()
    orthanc.empty()
    orthanc.add(*study.stills, study.video)
    assert pacs.run(orthanc.url, "--store", out="unbroken") == 0
    assert contents() == repaired
    assert len(repaired) == 6


def test_watching_takes_new_studies_and_instances_and_outlasts_the_pacs(orthanc, pacs, tmp_path):
    def count(modality):
        assert command.poll() is None, (tmp_path / "log").read_text()
        return len(of_modality(orthanc.results(), modality))

    orthanc.add(first := still(PatientBirthDate="19610304"))
    command = pacs.start(orthanc.url, "--watch", "--store", "--interval", 0.2, "--retries", 0)
    wait_for(lambda: count("SR") == 1)
    orthanc.kill()
    wait_for(lambda: "could not be reached" in (tmp_path / "log").read_text())
    orthanc.start()
    capture = {"sop_class": uid.SecondaryCaptureImageStorage, "Modality": "OT"}
    orthanc.add(still(FRAMES[3], StudyInstanceUID=first.StudyInstanceUID, **capture), still())
    wait_for(lambda: count("SR") == 3)
    assert count("SEG") == 3
    command.terminate()
    assert command.wait(300) == 130

    reports = [one for one in of_modality(orthanc.results(), "SR") if one.StudyInstanceUID == first.StudyInstanceUID]
    contents = {one.InstanceNumber: hd.sr.ComprehensiveSR.from_dataset(one).content for one in reports}
    assert {number: len(one.get_planar_roi_measurement_groups()) for number, one in contents.items()} == {1: 1, 2: 2}
    assert len(records(tmp_path / "out" / first.StudyInstanceUID / "results.jsonl")) == 2
    texts = [tmp_path / "log", *(path for path in (tmp_path / "out").rglob("*.*") if path.suffix != ".dcm")]
    for secret in ("Secretname", "19610304", LOGIN[1]):
        assert not [path for path in texts if path.is_file() and secret.encode() in path.read_bytes()]


def test_a_wrong_password(orthanc, study, pacs, monkeypatch, capsys, caplog):
    monkeypatch.setenv("POLYP_PACS_PASSWORD", "wrong-secret")
    caplog.set_level("DEBUG")
    with relay(orthanc) as (url, requests):
        assert pacs.run(url, "--watch") == 1
    printed = "".join(capsys.readouterr())
    assert "refused the credentials (HTTP 401)" in printed
    assert "wrong-secret" not in printed + caplog.text
    assert len(requests) == 1


def test_a_store_that_fails_in_part(orthanc, study, pacs, capsys):
    def misfile_the_key_frame(request, piece, answering):
        """Orthanc refuses an object that is not of the study in the URL."""
        large = re.search(rb"Content-Length: 9\d{4}", piece)
        return piece.replace(b"POST /dicom-web/studies/1", b"POST /dicom-web/studies/2") if large else piece

    with relay(orthanc, misfile_the_key_frame) as (url, _):
        assert pacs.run(url, "--store") == 1
    assert "finding-1.key.dcm (failure reason 0110H)" in capsys.readouterr().err
    assert [result.Modality for result in orthanc.results()] == ["SEG"] * 3

    (flag := orthanc.folder / "no-reports").touch()
    try:
        assert pacs.run(orthanc.url, "--store", "--retries", 0) == 1
    finally:
        flag.unlink()
    assert "sr.dcm without complaint, but does not list it" in capsys.readouterr().err
    assert pacs.run(orthanc.url, "--store") == 0
    assert len(orthanc.results()) == 6


def test_a_damaged_instance_is_named_in_the_report(orthanc, study, pacs, capsys, tmp_path):
    study.video.SOPInstanceUID, study.video.NumberOfFrames = uid.generate_uid(), 20
    orthanc.add(study.video, still(Rows=900, **study.tags))
    for _ in range(2):
        assert pacs.run(orthanc.url, "--store") == 1
    assert "frames 8 to 19" in capsys.readouterr().err
    (report,) = of_modality(orthanc.results(), "SR")
    remarks = [item.TextValue for item in report.ContentSequence if "TextValue" in item]
    assert report.CompletionFlag == "PARTIAL"
    assert "1 file(s) could not be read." in remarks
    assert f"Instance {study.video.SOPInstanceUID} could not be processed whole." in remarks


def test_a_pacs_that_is_busy_slow_or_elsewhere(orthanc, pacs, capsys, monkeypatch):
    def answer_with(head, times=99):
        def meddle(request, piece, answering):
            if not answering or len(requests) > times:
                return piece
            return head + b"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" if piece.startswith(b"HTTP/") else b""

        return meddle

    orthanc.add(still())
    with relay(orthanc, lambda _, piece, answering: b"" if answering else piece) as (url, requests):
        assert pacs.run(url, "--timeout", 0.2, "--retries", 1) == 1
    assert "was silent for 0.2 s while searching for studies (2 tries)" in capsys.readouterr().err

    with relay(orthanc) as (elsewhere, reached):
        monkeypatch.setenv("http_proxy", elsewhere)
        monkeypatch.setenv("no_proxy", "")
        with relay(orthanc, answer_with(f"HTTP/1.1 302 Found\r\nLocation: {elsewhere}".encode())) as (url, requests):
            assert pacs.run(url) == 1
        assert "redirects" in capsys.readouterr().err
        with relay(orthanc, answer_with(b"HTTP/1.1 503 Busy\r\nRetry-After: 0", times=3)) as (url, requests):
            assert pacs.run(url) == 0
        with relay(orthanc, answer_with(b"HTTP/1.1 204 No Content")) as (url, requests):
            assert pacs.run(url) == 0
    assert not reached


def test_a_pacs_that_gives_only_the_default_transfer_syntax(orthanc, pacs, tmp_path):
    def refuse_any(request, piece, answering):
        return piece.replace(b"transfer-syntax=*", b"transfer-syntax=0")

    (source := still()).compress(uid.RLELossless)
    orthanc.add(source)
    with relay(orthanc, refuse_any) as (url, requests):
        assert pacs.run(url, "--retries", 0) == 0
    assert len(fetches(requests)) == 2
    assert records(tmp_path / "out" / source.StudyInstanceUID / "results.jsonl")[0]["polyps"]


def test_tls_is_verified(orthanc, pacs, tmp_path, capsys):
    pem = tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=pacs", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", *subject],
        capture_output=True,
        check=True,
    )
    pem.write_bytes(made.stdout)
    orthanc.add(still())
    with relay(orthanc, certificate=pem) as (url, requests):
        assert pacs.run(url, "--store") == 1
        assert pacs.run(url.replace("127.0.0.1", "localhost"), "--store", "--ca-file", pem) == 1
        assert (capsys.readouterr().err.count("cannot be verified"), requests) == (2, [])
        assert pacs.run(url, "--store", "--ca-file", pem) == 0
    assert len(orthanc.results()) == 2
