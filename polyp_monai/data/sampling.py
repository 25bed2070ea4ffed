"""Which samples an epoch holds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler


class GroupSampler(DistributedSampler[int]):
    """Shuffles a MONAI data set, and draws each epoch so that the near copies of a long video do not dominate it.

    Args:
        frames_per_group: the most frames that one `group` gives to an epoch, drawn anew each time. None is all.
        polyp_free_repeats: how many times an epoch shows each drawn frame whose `kind` is polyp-free.
    """

    def __init__(
        self, dataset: Any, processes: int, rank: int, seed: int, frames_per_group: int | None, polyp_free_repeats: int
    ) -> None:
        super().__init__(dataset, processes, rank, seed=seed)
        members = defaultdict(list)
        for index, item in enumerate(dataset.data):
            members[item.get("group") or index, item.get("kind") == "polyp-free"].append(index)
        self._draws = [
            (indices, min(len(indices), frames_per_group or len(indices)), polyp_free_repeats if polyp_free else 1)
            for (_, polyp_free), indices in members.items()
        ]
        total = sum(count * repeats for _, count, repeats in self._draws)
        self.num_samples = -(-total // processes)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        drawn: list[int] = []
        for indices, count, repeats in self._draws:
            drawn += random.choice(indices, count, replace=False).tolist() * repeats
        padded = np.resize(random.permutation(drawn), self.num_samples * self.num_replicas)
        return iter(padded[self.rank :: self.num_replicas].tolist())
