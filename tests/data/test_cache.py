import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

from polyp_monai.data import samples
from polyp_monai.data.cache import PairCache
from polyp_monai.data.training_data import TrainingData

PAIR_BYTES = 4 * 128**2


def filled(phantoms, gigabytes):
    data = TrainingData(phantoms, None, 0, 0, PairCache(128, True, gigabytes))
    return data.cache, [item["sample"] for item in data.train_items()]


@pytest.mark.parametrize("room", [0, 10, 24])
def test_the_cache_keeps_its_bound_and_what_fits_is_decoded_once(phantoms, room, monkeypatch):
    whole, numbers = filled(phantoms, None)
    decoded, read_image = [], samples.read_image
    monkeypatch.setattr(samples, "read_image", lambda path: decoded.append(path) or read_image(path))
    cache, _ = filled(phantoms, (room + 0.5) * PAIR_BYTES / 1e9)
    assert len(decoded) == 24
    for number in numbers:
        assert all(map(np.array_equal, cache.pair(number), whole.pair(number)))
    assert len(decoded) == 24 + 24 - room
    assert cache.bytes <= (room + 0.5) * PAIR_BYTES


def test_a_spawned_worker_is_sent_a_handle_and_not_the_pixels(phantoms):
    cache, numbers = filled(phantoms, None)
    sent = ForkingPickler.dumps(cache)
    assert len(sent) < PAIR_BYTES
    assert np.array_equal(pickle.loads(sent).pair(numbers[5])[0], cache.pair(numbers[5])[0])
