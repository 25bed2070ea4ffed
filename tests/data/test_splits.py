import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from monai.data import Dataset

from polyp_monai.data.cache import PairCache
from polyp_monai.data.checks import CheckedSample
from polyp_monai.data.samples import Sample
from polyp_monai.data.sampling import GroupSampler
from polyp_monai.data.splits import split_by_group, split_into_folds
from polyp_monai.data.training_data import TrainingData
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
    assert sorted(int(one.sample.image.name) for one in train + held) == list(range(len(rows)))
    for column in (0, 1):
        first, second = ({rows[int(one.sample.image.name)][column] for one in side} - {None} for side in (train, held))
        assert not first & second
    assert set(split_by_group(entries[::-1], fraction, seed)[1]) == set(held)


@given(st.lists(st.sampled_from([None, *"abcdefgh"]), min_size=20, max_size=60), st.integers(2, 5), st.integers(0, 99))
def test_folds_hold_each_image_once_and_keep_groups_whole(groups, count, seed):
    assume(len(set(groups)) >= count)
    entries = [
        CheckedSample(Sample(Path(str(at)), None, "set", group), 0, f"hash{at}", "", 0.1)
        for at, group in enumerate(groups)
    ]
    folds = split_into_folds(entries, count, seed)
    assert all(folds)
    assert Counter(entry for fold in folds for entry in fold) == Counter(entries)
    for group in set(groups) - {None}:
        assert sum(any(entry.sample.group == group for entry in fold) for fold in folds) == 1


def test_held_out_data_is_never_trained_on(phantoms, tmp_path):
    for name, pattern in (("train", "*-0[12]*"), ("val", "*-0[02]*"), ("test", "*-0[01]*")):
        shutil.copytree(phantoms, tmp_path / name, ignore=shutil.ignore_patterns(pattern))
    data = TrainingData(tmp_path, None, 0.1, 0, PairCache(32, True))
    assert {entry.sample.image.parts[-3] for entry in data.train} == {"train"}
    assert {entry.sample.image.parts[-3] for entry in data.validation} == {"val"}
    assert (len(data.train), len(data.validation)) == (10, 10)
    with pytest.raises(PolypError, match="in another split"):
        TrainingData(phantoms, tmp_path / "train", 0.1, 0, PairCache(32, True))


@given(st.integers(1, 3), st.integers(0, 99))
def test_an_epoch_caps_each_group_and_repeats_polyp_free_frames(processes, seed):
    items = [{"group": "video", "kind": "mask"}] * 30 + [{"kind": "mask"}] * 4 + [{"kind": "polyp-free"}] * 4
    epochs = []
    for epoch in (1, 2):
        samplers = [GroupSampler(Dataset(items), processes, rank, seed, 6, 2) for rank in range(processes)]
        for sampler in samplers:
            sampler.set_epoch(epoch)
        drawn = Counter(index for sampler in samplers for index in sampler)
        assert sum(count for index, count in drawn.items() if index < 30) == 6
        assert [drawn[index] for index in range(30, 38)] == [1] * 4 + [2] * 4
        epochs.append(drawn)
    assert epochs[0] != epochs[1]
