"""Writing DICOM Segmentation objects, and the key frames that those of a video refer to."""

from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from polyp_monai import __version__
from polyp_monai.media.dicom import MAKER
from polyp_monai.media.dicom_identity import NOTICE, conforming, derived_uid, identity
from polyp_monai.media.dicom_privacy import discreet
from polyp_monai.media.files import atomic
from polyp_monai.media.frames import Frame, Source

_LOSSY = {
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    *uid.MPEGTransferSyntaxes,
}
_LOSSY_UNLESS_DENIED = {uid.JPEG2000, uid.JPEG2000MC, uid.HTJ2K}
_OF_THE_INSTANCE = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")


def write_result(
    folder: Path,
    stem: str,
    source: Source,
    frame: Frame,
    mask: np.ndarray,
    model: str,
    finding: int = 0,
    reason: str | None = None,
) -> dict[str, str]:
    """Write the SEG of one frame of a DICOM source. That of a video or a stack refers to a key frame, written too.

    Args:
        model: its fingerprint. With the source's UIDs, it decides those of the results.
        finding: its number, in a video.
        reason: why the frame could not be judged, so that its empty SEG does not pass for "no polyp".

    Returns:
        The paths below `folder` of the `seg` and, if there is one, the `key_frame`.
    """
    written = {"seg": f"{stem}.seg.dcm"}
    with discreet("no DICOM SEG could be written for it"):
        image = identity(source.dicom)
        image.Rows, image.Columns = mask.shape
        image.LossyImageCompression = "01" if _is_lossy(source.dicom) else "00"
        image.InstanceNumber = _instance_number(source.dicom)
        image.PatientOrientation = ""
        if source.kind != "still":
            written["key_frame"] = f"{stem}.key.dcm"
            image = _key_frame(frame, image, source.dicom, model)
            save(image, folder / written["key_frame"])
        segmentation = _segmentation(mask, image, model, finding)
        if reason:
            segmentation.ContentDescription = f"Not assessed: {reason}. Unverified, research use only."
        save(segmentation, folder / written["seg"])
    return written


def save(dataset: Dataset, path: Path) -> None:
    with atomic(path) as partial:
        dataset.save_as(partial, enforce_file_format=True)


def adopt(result: Dataset, source: Dataset) -> None:
    """Give a result all of the patient and the study of its source, of which highdicom copies a part."""
    for element in identity(source):
        if element.keyword not in _OF_THE_INSTANCE:
            result.add(element)


def _is_lossy(header: Dataset) -> bool:
    syntax, stated = header.file_meta.get("TransferSyntaxUID"), header.get("LossyImageCompression")
    return stated == "01" or syntax in _LOSSY or (syntax in _LOSSY_UNLESS_DENIED and stated != "00")


def _instance_number(header: Dataset) -> int:
    try:
        return min(max(int(header.InstanceNumber), 1), 2**31 - 1)
    except (AttributeError, TypeError, ValueError):
        return 1


def _segmentation(mask: np.ndarray, image: Dataset, model: str, finding: int) -> Dataset:
    """A binary SEG with the one segment `Polyp`, referring to the single-frame `image`."""
    algorithm = hd.AlgorithmIdentificationSequence(
        MAKER, codes.cid7162.ArtificialIntelligence, __version__, parameters={"model": model}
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
        source_images=[image],
        pixel_array=mask[None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[segment],
        series_instance_uid=derived_uid("segmentations", image.StudyInstanceUID, model),
        series_number=900,
        sop_instance_uid=derived_uid("segmentation", image.StudyInstanceUID, image.SOPInstanceUID, model, finding),
        instance_number=image.InstanceNumber,
        manufacturer=MAKER,
        manufacturer_model_name=MAKER,
        software_versions=__version__,
        device_serial_number="0",
        content_label="POLYP",
        content_description=NOTICE,
        series_description="Polyp segmentation (unverified, research use only)",
        omit_empty_frames=False,
    )
    segmentation.PatientOrientation = ""
    segmentation.LossyImageCompression = image.LossyImageCompression
    adopt(segmentation, image)
    return segmentation


def _key_frame(frame: Frame, source: Dataset, header: Dataset, model: str) -> Dataset:
    """One frame of the multi-frame `source` as a derived Secondary Capture image in the same study."""
    image: Any = hd.sc.SCImage.from_ref_dataset(
        source,
        pixel_array=frame.pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        series_instance_uid=derived_uid("key frames", source.StudyInstanceUID, model),
        series_number=901,
        sop_instance_uid=derived_uid("key frame", source.StudyInstanceUID, source.SOPInstanceUID, model, frame.number),
        instance_number=frame.number + 1,
        manufacturer=MAKER,
        patient_orientation=("L", "F"),
        series_description="Polyp key frames (unverified, research use only)",
    )
    adopt(image, source)
    image.PatientOrientation = ""  # highdicom insists on one; endoscopy has none
    image.Modality = "ES"
    image.BodyPartExamined = conforming(header, "BodyPartExamined") or "COLON"
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.ImageComments = NOTICE
    image.LossyImageCompression = source.LossyImageCompression
    if header.get("BurnedInAnnotation") in ("YES", "NO"):
        image.BurnedInAnnotation = header.BurnedInAnnotation
    if frame.display.aspect != 1:
        image.PixelAspectRatio = [frame.display.aspect.denominator, frame.display.aspect.numerator]
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.SOPInstanceUID
    reference.ReferencedFrameNumber = frame.number + 1
    image.SourceImageSequence = [reference]
    return image
