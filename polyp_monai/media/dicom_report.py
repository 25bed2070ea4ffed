"""A study's findings as a DICOM structured report (TID 1500)."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from polyp_monai import __version__
from polyp_monai.media.dicom import MAKER
from polyp_monai.media.dicom_identity import NOTICE, derived_uid, identity
from polyp_monai.media.dicom_privacy import discreet
from polyp_monai.media.dicom_seg import adopt, save

_COLONOSCOPY = Code("73761001", "SCT", "Colonoscopy")
_PERCENT = Code("%", "UCUM", "Percent")
_MOST_POINTS = 8000
"""Graphic Data holds 64 KB."""


class Image(NamedTuple):
    """An instance of the study, by its UIDs."""

    series: str
    sop_class: str
    instance: str


class Marked(NamedTuple):
    """A finding on the single-frame `image`. `outline` has the [x, y] of its outermost pixels."""

    image: Image
    outline: Sequence[Sequence[int]]
    confidence: float
    comment: str = ""


class Model(NamedTuple):
    name: str
    fingerprint: str


def write_report(
    path: Path,
    header: Dataset,
    read: Sequence[Image],
    findings: Sequence[Marked],
    remarks: Sequence[str],
    model: Model,
    complete: bool,
) -> None:
    """The report's UID follows from the model, the images and the remarks, so a repeat makes no second object.

    Args:
        header: any instance of the study.
        read: the instances that the model has seen.
        remarks: what the reader must know, such as that a video could not be read whole.
        complete: whether every file was read whole.
    """
    with discreet("no structured report could be written"):
        patient = identity(header)
        study = patient.StudyInstanceUID
        marked = [finding.image for finding in findings]
        report_uid = derived_uid("report", study, model.fingerprint, *read, *marked, *remarks)
        report = hd.sr.ComprehensiveSR(
            evidence=[_evidence(patient, image) for image in dict.fromkeys([*read, *marked])],
            content=_content(report_uid, findings, remarks, model),
            series_instance_uid=derived_uid("reports", study, model.fingerprint),
            series_number=902,
            sop_instance_uid=report_uid,
            instance_number=len(read),
            manufacturer=MAKER,
            manufacturer_model_name=MAKER,
            software_versions=__version__,
            series_description="Polyp findings (unverified, research use only)",
            is_complete=complete,
            is_final=False,
            is_verified=False,
        )
        adopt(report, patient)
        save(report, path)


def _evidence(patient: Dataset, image: Image) -> Dataset:
    evidence = identity(patient)
    evidence.SeriesInstanceUID, evidence.SOPClassUID, evidence.SOPInstanceUID = image
    return evidence


def _content(report_uid: str, findings: Sequence[Marked], remarks: Sequence[str], model: Model) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=derived_uid("model", model.fingerprint),
        name=MAKER,
        manufacturer_name=MAKER,
        model_name=model.name,
        serial_number=model.fingerprint,
    )
    observer = hd.sr.ObserverContext(codes.DCM.Device, device)
    algorithm = hd.sr.AlgorithmIdentification(
        MAKER, __version__, [f"model={model.name}", f"fingerprint={model.fingerprint}"]
    )
    groups: list[Any] = [
        _group(finding, _tracking(report_uid, f"Polyp {number}"), algorithm)
        for number, finding in enumerate(findings, start=1)
    ]
    if not groups:  # the template needs one
        nothing = hd.sr.MeasurementsAndQualitativeEvaluations(_tracking(report_uid, "Study"), algorithm_id=algorithm)
        nothing[0].ContentSequence.append(_comment("The model found no polyp. That does not rule one out."))
        groups = [nothing]
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(observer_device_context=observer),
        procedure_reported=_COLONOSCOPY,
        imaging_measurements=groups,
    )[0]
    content.ContentSequence.extend([_comment(text) for text in (NOTICE, *remarks)])
    return content


def _tracking(report_uid: str, name: str) -> hd.sr.TrackingIdentifier:
    return hd.sr.TrackingIdentifier(uid=derived_uid(report_uid, name), identifier=name)


def _comment(text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(codes.DCM.Comment, text, hd.sr.RelationshipTypeValues.CONTAINS)


def _group(finding: Marked, tracking: hd.sr.TrackingIdentifier, algorithm: hd.sr.AlgorithmIdentification) -> Any:
    points = finding.outline[:: math.ceil(len(finding.outline) / _MOST_POINTS)]
    region = hd.sr.ImageRegion(
        hd.sr.GraphicTypeValues.POLYLINE,
        np.array([*points, points[0]]) + 0.5,  # DICOM counts from the corner of the first pixel
        hd.sr.SourceImageForRegion(finding.image.sop_class, finding.image.instance),
    )
    confidence = hd.sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * finding.confidence, 2), _PERCENT)
    group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking,
        referenced_region=region,
        finding_type=codes.SCT.PolypOfColon,
        algorithm_id=algorithm,
        measurements=[confidence],
    )
    if finding.comment:
        group[0].ContentSequence.append(_comment(finding.comment))
    return group
