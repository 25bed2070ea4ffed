"""Writing DICOM Segmentation objects, and the key frames that those of a video refer to."""

import copy
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from polyp_monai import __version__
from polyp_monai.media.files import atomic
from polyp_monai.media.frames import Frame

_MAKER = "polyp-monai"
_REQUIRED_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
# A still has no place in the patient; highdicom would look for one if these were left in.
_SPATIAL = ("FrameOfReferenceUID", "NumberOfFrames")


def _completed(header: Dataset) -> Dataset:
    source = copy.deepcopy(header)
    source.decode()
    for element in source.iterall():
        if element.VR == "PN" and element.VM == 1:  # a name keeps the bytes of its old character set
            element.value = str(element.value)
    for keyword in _REQUIRED_MAY_BE_EMPTY:
        source.setdefault(keyword, "")
    for keyword in _SPATIAL:
        source.pop(keyword, None)
    return source


def _save(dataset: Dataset, path: Path) -> None:
    dataset.SpecificCharacterSet = "ISO_IR 192"
    with atomic(path) as partial:
        dataset.save_as(partial, enforce_file_format=True)


def write_seg(path: Path, mask: np.ndarray, header: Dataset, model: str) -> None:
    """A binary SEG with the one segment `Polyp`, referring to the single-frame image `header`."""
    algorithm = hd.AlgorithmIdentificationSequence(
        _MAKER, codes.cid7162.ArtificialIntelligence, __version__, parameters={"model": model}
    )
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label="Polyp",
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.PolypOfColon,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=algorithm,
    )
    segmentation = hd.seg.Segmentation(
        source_images=[_completed(header)],
        pixel_array=mask[None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[segment],
        series_instance_uid=hd.UID(),
        series_number=900,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=_MAKER,
        manufacturer_model_name=_MAKER,
        software_versions=__version__,
        device_serial_number="0",
        content_label="POLYP",
        series_description="Polyp segmentation (research use only)",
        omit_empty_frames=False,
    )
    segmentation.PatientOrientation = header.get("PatientOrientation", "")
    _save(segmentation, path)


def write_key_frame(path: Path, frame: Frame, header: Dataset, series_uid: str, number: int) -> Dataset:
    """One frame of the multi-frame `header` as a derived Secondary Capture image in the same study."""
    source = _completed(header)
    image = hd.sc.SCImage.from_ref_dataset(
        source,
        pixel_array=frame.pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        series_instance_uid=series_uid,
        series_number=901,
        sop_instance_uid=hd.UID(),
        instance_number=number,
        manufacturer=_MAKER,
        patient_orientation=("L", "F"),
        series_description="Polyp key frames (research use only)",
    )
    image.PatientOrientation = source.get("PatientOrientation", "")  # highdicom insists on one; endoscopy has none
    image.Modality = "ES"
    image.BodyPartExamined = source.get("BodyPartExamined") or "COLON"
    image.ImageType = ["DERIVED", "SECONDARY"]
    for keyword in ("LossyImageCompression", "BurnedInAnnotation"):
        if keyword in source:
            image[keyword] = source[keyword]
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.SOPInstanceUID
    reference.ReferencedFrameNumber = frame.number + 1
    image.SourceImageSequence = [reference]
    _save(image, path)
    return image
