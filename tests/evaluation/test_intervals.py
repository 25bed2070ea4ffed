"""Seeded simulations in which the truth is known. `pytest -s` prints how often each interval covers it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm, ttest_rel

from polyp_monai.evaluation.comparison import paired_difference
from polyp_monai.evaluation.intervals import mean_interval, rate_difference_interval, rate_interval
from polyp_monai.evaluation.operating import sensitivity_at
from polyp_monai.evaluation.outcomes import Outcome

SIZES = {
    "60 separate frames": lambda random: np.ones(60, int),
    "8 groups of 10": lambda random: np.full(8, 10),
    "10 groups of 1 to 20": lambda random: random.integers(1, 21, 10),
    "30 groups, a few of them large": lambda random: np.ceil(random.lognormal(0.7, 1.1, 30)).astype(int),
}


def grouped_normal(random, sizes, correlation):
    numbers = np.repeat(np.arange(len(sizes)), sizes)
    shared, own = random.normal(size=len(sizes))[numbers], random.normal(size=len(numbers))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own, [f"g{number}" for number in numbers]


def coverage(name, truth, intervals):
    share = np.mean([low <= truth <= high for low, high in intervals])
    print(f"{name}: {share:.1%}")
    return share


@pytest.mark.parametrize("design", SIZES)
def test_the_paired_interval_covers_the_true_difference_in_dice(design):
    random = np.random.default_rng(0)

    def interval():
        difficulty, groups = grouped_normal(random, sizes := SIZES[design](random), 0.5)
        gain, _ = grouped_normal(random, sizes, 0.5)
        first = 0.45 + 0.3 * norm.cdf(difficulty)
        # The second is a little better on the whole, but loses one polyp in twenty.
        second = (first + 0.05 + 0.2 * np.tanh(gain / 2)) * (random.random(len(first)) > 0.05)
        outcomes = [[Outcome(True, True, *pair) for pair in zip(one, groups, strict=True)] for one in (first, second)]
        return paired_difference(*outcomes, "dice").interval

    assert 0.93 <= coverage(design, 0.65 * 0.95 - 0.6, [interval() for _ in range(2000)]) <= 0.97


@pytest.mark.parametrize(("count", "rate", "correlation"), [(5, 0.05, 0.7), (5, 0.05, 0), (20, 0.85, 0.5)])
def test_the_interval_of_a_rate_holds_with_few_groups(count, rate, correlation):
    random = np.random.default_rng(0)
    draws = (grouped_normal(random, random.integers(10, 50, count), correlation) for _ in range(150))
    intervals = [rate_interval(values < norm.ppf(rate), groups) for values, groups in draws]
    assert coverage(f"rate {rate} in {count} groups, correlation {correlation}", rate, intervals) >= 0.93


def test_the_interval_of_a_difference_in_rates_holds():
    random = np.random.default_rng(0)

    def interval():
        values, groups = grouped_normal(random, np.full(12, 10), 0.5)
        other = 0.8 * values + 0.6 * grouped_normal(random, np.full(12, 10), 0.5)[0]
        return rate_difference_interval(values < norm.ppf(0.1), other < norm.ppf(0.2), groups)

    assert coverage("difference in rates", 0.1, [interval() for _ in range(150)]) >= 0.93


def test_the_interval_of_the_sensitivity_at_a_rate_includes_the_thresholds_error():
    random = np.random.default_rng(0)

    def frames(has_polyp, sizes):
        values, groups = grouped_normal(random, sizes, 0.4)
        scores = norm.cdf(values + 2 * has_polyp)
        return [Outcome(has_polyp, True, None, group, score) for group, score in zip(groups, scores, strict=True)]

    intervals = [sensitivity_at(0.05, frames(True, [1] * 400), frames(False, [8] * 12))[1] for _ in range(150)]
    assert coverage("sensitivity at 5%", norm.sf(norm.isf(0.05) - 2), intervals) >= 0.93


def test_without_groups_the_intervals_are_the_textbook_ones():
    first = np.random.default_rng(0).uniform(0.3, 0.8, 25)
    second = first + np.linspace(-0.1, 0.2, 25)
    paired = mean_interval(second - first, [None] * 25, limits=(-1, 1))
    assert paired == pytest.approx(ttest_rel(second, first).confidence_interval())
    for events in (0, 3, 50):
        exact = binomtest(events, 50).proportion_ci()
        assert rate_interval(np.arange(50) < events, [None] * 50) == pytest.approx(exact)


def test_no_alarm_in_five_videos_proves_little_and_one_group_nothing():
    videos = [f"video {at % 5}" for at in range(500)]
    assert rate_interval([False] * 500, [None] * 500)[1] < 0.01
    assert 0.2 < rate_interval([False] * 500, videos)[1] < 0.53
    assert rate_difference_interval([False] * 500, [False] * 500, videos)[1] > 0.2
    assert mean_interval([0.8, 0.9], ["one", "one"]) == [0, 1]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from([None, "a", "b", "c"])), min_size=1))
def test_an_interval_holds_its_own_figure(frames):
    first, second, groups = zip(*frames, strict=True)
    low, high = rate_interval(first, groups)
    assert 0 <= low <= np.mean(first) <= high <= 1
    low, high = rate_difference_interval(first, second, groups)
    assert -1 <= low <= np.mean(np.subtract(second, first, dtype=int)) <= high <= 1
    assert rate_difference_interval(second, first, groups) == pytest.approx([-high, -low])
