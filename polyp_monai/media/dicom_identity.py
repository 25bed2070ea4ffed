"""What a DICOM result takes over from its source, and the UIDs that it gets."""

import re
from datetime import datetime
from typing import Any

from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import validate_value

from polyp_monai.media.dicom import MAKER

NOTICE = "Unverified result of research software. Not for diagnosis."
_REQUIRED_MAY_BE_EMPTY = (
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "PatientAge")
_ISSUER = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
_ISSUER_SEQUENCES = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")


def derived_uid(*parts: object) -> uid.UID:
    """The same parts give the same UID, so that a repeated run makes no second object."""
    return uid.generate_uid(entropy_srcs=["\n".join(map(str, (MAKER, *parts)))])


def study_uid(header: Dataset) -> str:
    return header.get("StudyInstanceUID") or derived_uid("study of", header.SOPInstanceUID)


def identity(header: Dataset) -> Dataset:
    """The patient, the study and the instance of `header`, in UTF-8 and in the forms that the standard allows.

    The UIDs and the Patient ID file a result with its source, so they stay as they are.
    """
    known = Dataset()
    known.SpecificCharacterSet = "ISO_IR 192"
    known.SOPClassUID = header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID
    known.SOPInstanceUID = header.SOPInstanceUID
    known.SeriesInstanceUID = header.get("SeriesInstanceUID") or derived_uid("series of", header.SOPInstanceUID)
    known.StudyInstanceUID = study_uid(header)
    known.PatientID = _text(header, "PatientID")
    for keyword in _REQUIRED_MAY_BE_EMPTY:
        setattr(known, keyword, conforming(header, keyword))
    known.update(_present(header, _OPTIONAL))
    for keyword in _ISSUER_SEQUENCES:
        issuers = [_present(item, _ISSUER) for item in header.get(keyword) or ()]
        if issuers and issuers[0]:
            setattr(known, keyword, issuers[:1])
    if header.get("PatientIdentityRemoved") == "YES":
        known.PatientIdentityRemoved = "YES"
        known.DeidentificationMethod = conforming(header, "DeidentificationMethod") or "As in the source image"
    return known


def _present(header: Dataset, keywords: tuple[str, ...]) -> Dataset:
    found = Dataset()
    for keyword in keywords:
        if value := conforming(header, keyword):
            setattr(found, keyword, value)
    return found


def _text(header: Dataset, keyword: str) -> str:
    if not header.get(keyword):
        return ""
    element: Any = header[keyword]
    text = " ".join(map(str, element.value)) if element.VM > 1 else str(element.value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()


def conforming(header: Dataset, keyword: str) -> str:
    """An attribute's value, put right if its meaning is plain, and otherwise empty."""
    text, representation = _text(header, keyword), dictionary_VR(keyword)
    if representation == "DA":
        return _date(text)
    if keyword == "PatientSex":
        return {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}.get(text.upper(), "")
    if representation == "TM":
        text = re.sub(r"^(\d):", r"0\1:", text).replace(":", "").replace("-", " ")
    elif representation == "CS":
        text = text.upper()
    elif representation == "PN":
        text = "=".join("^".join(group.split("^")[:5])[:64] for group in text.split("=")[:3])
    elif keyword == "StudyDescription":
        text = text[:64]
    try:
        validate_value(representation, text, config.RAISE)
    except ValueError:
        return ""
    return text


def _date(text: str) -> str:
    """Only a date with the year first is beyond doubt."""
    match = re.fullmatch(r"([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)", text, re.ASCII)
    try:
        return datetime.strptime("".join(match.groups()) if match else "", "%Y%m%d").strftime("%Y%m%d")
    except ValueError:
        return ""
