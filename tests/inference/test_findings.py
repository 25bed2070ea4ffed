import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from polyp_monai.inference.findings import Result, find_polyps, paint
from polyp_monai.media.view import View


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))))
def test_polyps_partition_the_mask(mask):
    polyps = find_polyps(mask, mask * np.float32(0.75))
    assert np.array_equal(paint(polyps, mask.shape), mask)
    assert [one.area for one in polyps] == sorted((one.area for one in polyps), reverse=True)
    assert sum(one.area for one in polyps) == mask.sum()
    for polyp in polyps:
        assert polyp.confidence == 0.75
        assert all(mask[y, x] for x, y in polyp.outline)


def test_specks_are_neither_polyps_nor_in_the_mask():
    logits = np.full((100, 100), -9, np.float32)
    logits[10:14, 10:14] = logits[50, 50] = 9
    result = Result.from_logits(logits, View.whole(logits), 0.5)
    assert [polyp.area for polyp in result.polyps] == [result.mask.sum()] == [16]


def test_a_region_counts_only_if_its_peak_exceeds_the_detection_threshold():
    logits = np.full((100, 100), -9, np.float32)
    logits[10:30, 10:30] = logits[60:70, 60:70] = 1
    logits[65, 65] = 4
    both = Result.from_logits(logits, View.whole(logits), 0.5)
    assert [polyp.peak for polyp in both.polyps] == pytest.approx([0.731, 0.982], abs=1e-3)
    sure = Result.from_logits(logits, View.whole(logits), 0.5, detection_threshold=0.9)
    assert [polyp.area for polyp in sure.polyps] == [sure.mask.sum()] == [100]
