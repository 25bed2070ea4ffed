"""Public data sets in their publishers' own folders."""

import pytest

from polyp_monai.data.checks import check_data
from polyp_monai.media.stills import write_still
from tests.data import exporters as ex
from tests.data.exporters import by_name, write

CASES = ex.phantom_cases()
_, _, FRAME, MASK = CASES[1]


def test_polypgen_as_published(tmp_path):
    frames = [case[2] for case in CASES]
    sequence = "sequenceData/positive/seq2"
    pictures = {
        "data_C3/images_C3/C3_00489_.jpg": FRAME,
        "data_C3/masks_C3/C3_00489_mask.jpg": MASK,
        "data_C3/bbox_image_C3/C3_00489_bbox.jpg": FRAME,
        "data_C6/bbox_images_C6/x_mask_bbox.jpg": FRAME,
        "imagesAll_positive/C3_00489_.jpg": FRAME,
        f"{sequence}/images_seq2/1.jpg": FRAME,
        f"{sequence}/masks_seq2/1_mask.jpg": MASK,
        f"{sequence}/images_seq2/2.jpg": frames[0],
        f"{sequence}/masks_seq2/2_mask.jpg": MASK & False,
        "sequenceData/negativeOnly/seq1_neg/1.jpg": frames[3],
    }
    for name, pixels in pictures.items():
        write_still(tmp_path / name, pixels)
    for name in ("data_C3/bbox_C3/C3_00489_.txt", f"{sequence}/masks_seq2/1_mask.txt"):
        write(tmp_path / name, "polyp 1 2 30 40")
    report = check_data([tmp_path])
    assert report.problems == []
    assert [(one.sample.subset, one.sample.group, one.coverage > 0) for one in report.checked] == [
        ("C3", None, True),
        ("negativeOnly", "seq1_neg", False),
        ("sequences", "seq2", True),
        ("sequences", "seq2", False),
    ]
    assert len(by_name(tmp_path / "data_C3")) == len(by_name(tmp_path / "sequenceData/negativeOnly/seq1_neg")) == 1


@pytest.mark.parametrize("reorganised", [True, False])
def test_sun_seg_as_published(tmp_path, reorganised):
    clips = {"TrainDataset": "case1_1", "TestEasyDataset/Seen": "case1_2", "TestHardDataset/Unseen": "case2"}
    for (part, clip), (_, name, frame, mask) in zip(clips.items(), CASES[1::3], strict=True):
        frames = f"SUN-SEG/{part}/Frame/{clip}" if reorganised else f"SUN-Positive/{clip[:5]}"
        write_still(tmp_path / f"{frames}/{name}.jpg", frame)
        for role in ("GT", "Edge", "Scribble", "Polygon"):
            write_still(tmp_path / f"SUN-SEG/{part}/{role}/{clip}/{name}.png", mask)
        write(tmp_path / f"SUN-SEG/{part}/Detection/bbox_annotation.json", ex.coco(CASES, ex.as_boxes))
    write_still(tmp_path / "SUN-Negative/case1/n.jpg", CASES[0][2])
    report = check_data([tmp_path])
    assert report.problems == []
    assert [(one.sample.subset, one.sample.split, one.sample.group) for one in report.checked] == [
        ("SUN-Negative", None, "negative-case1"),
        ("SUN-SEG/TestEasyDataset/Seen", "test", "case1"),
        ("SUN-SEG/TestHardDataset/Unseen", "test", "case2"),
        ("SUN-SEG/TrainDataset", "train", "case1"),
    ]
