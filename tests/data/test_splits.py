import shutil
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from polyp_monai.data.checks import CheckedSample
from polyp_monai.data.samples import Sample
from polyp_monai.data.splits import TrainingData, split_by_group
from polyp_monai.errors import PolypError


@given(
    st.lists(st.tuples(st.sampled_from([None, *"abcdef"]), st.integers(0, 200)), min_size=8, max_size=60),
    st.floats(0.05, 0.9),
    st.integers(0, 99),
)
def test_a_split_is_whole_leak_free_and_blind_to_order(rows, fraction, seed):
    entries = [
        CheckedSample(Sample(Path(str(at)), None, "set", group), 0, f"hash{pixels}", "", 0.1)
        for at, (group, pixels) in enumerate(rows)
    ]
    try:
        train, held = split_by_group(entries, fraction, seed)
    except PolypError:
        assume(False)
    assert train
    assert held
    assert sorted(int(one.image.name) for one in train + held) == list(range(len(rows)))
    for column in (0, 1):
        first, second = ({rows[int(one.image.name)][column] for one in side} - {None} for side in (train, held))
        assert not first & second
    assert set(split_by_group(entries[::-1], fraction, seed)[1]) == set(held)


def test_held_out_data_is_never_trained_on(phantoms, tmp_path):
    for name, pattern in (("TrainDataset", "*-00*"), ("TestDataset/Kvasir", "*-0[12]*")):
        shutil.copytree(phantoms, tmp_path / name, ignore=shutil.ignore_patterns(pattern))
    with pytest.raises(PolypError, match="TestDataset/Kvasir"):
        TrainingData(tmp_path, None, 0.1, 0)
    with pytest.raises(PolypError, match="in another split"):
        TrainingData(phantoms, tmp_path / "TrainDataset", 0.1, 0)
    data = TrainingData(tmp_path / "TrainDataset", tmp_path / "TestDataset", 0.1, 0)
    assert (len(data.train), len(data.validation)) == (14, 10)
