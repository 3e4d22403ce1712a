"""How often labels let a biased judge promote an equal system, and how well they correct real judges.

python -m benchmarks.calibration.labels [SummEval's ratings.csv]

A study counts as promoted if its corrected interval lies above 0. The gate asks for that, and for more.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row
from pytest_ablate.stats.correction import Sample, correct
from pytest_ablate.stats.resample import ALPHA

STUDIES = 10_000


@dataclass(frozen=True)
class Judge:
    """Two systems that are right 70% of the time, and a judge that passes some wrong answers of each."""

    sizes: tuple[int, ...] = (1,) * 1_000
    """Of the groups."""
    fooled: tuple[float, float] = (0.1, 0.4)
    harsh: float = 0.05
    """The share of right answers that it fails."""
    by_group: float = 0.0
    """The standard deviation, from group to group, of the real gain and of the judge's bias."""
    labels: int = 100
    gain: float = 0.0

    def study(self, rng):
        """The judge's differences, the true ones, and the groups."""
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        lift, bias = rng.uniform(-1, 1, (2, len(self.sizes)))[:, group] * self.by_group * 3**0.5
        luck = rng.random((2, len(group)))
        luck[1] = np.where(rng.random(len(group)) < 0.5, luck[0], luck[1])
        right = luck < [0.7 + 0 * lift, 0.7 + self.gain + lift]
        draws = rng.random(right.shape)
        passed = np.where(
            right, draws > self.harsh, draws < [self.fooled[0] + 0 * bias, self.fooled[1] + bias]
        )
        return np.diff(passed * 1.0, axis=0)[0], np.diff(right * 1.0, axis=0)[0], group


UNEVEN = tuple(max(2, 400 // rank) for rank in range(1, 31))
JUDGES = {
    "1,000 independent cases": Judge(),
    "30 labels": Judge(labels=30),
    "150 cases": Judge((1,) * 150),
    "a nearly perfect judge, on 5,000 cases": Judge((1,) * 5_000, (0.0, 0.07), harsh=0),
    "a judge that passes all of the candidate's answers": Judge(fooled=(0.1, 1.0), harsh=0),
    "100 groups of 10": Judge((10,) * 100, by_group=0.15),
    "20 groups of 50": Judge((50,) * 20, by_group=0.15),
    "8 groups of 125": Judge((125,) * 8, by_group=0.15),
    "30 uneven groups, of 400 down to 13": Judge(UNEVEN, by_group=0.15),
    "10 uneven groups, of 400 down to 40": Judge(UNEVEN[:10], by_group=0.15),
    "one group of half the cases, and 50 of 10": Judge((500, *(10,) * 50), by_group=0.15),
}


def corrected(judged, real, group, labels, rng):
    cases = rng.choice(len(judged), labels, replace=False)
    return correct(judged, np.ones(len(judged)), group, Sample(cases, judged[cases], real[cases]))


def promoted(judge, studies):
    """The share of studies, by the corrected interval and by the judge's own."""
    rng, found = np.random.default_rng(0), []
    for _ in range(studies):
        judged, real, group = judge.study(rng)
        sums = np.bincount(group, judged)
        is_gain = sums.sum() > 1.96 * np.sqrt(np.square(sums).sum())
        found.append((corrected(judged, real, group, judge.labels, rng).lower(ALPHA) > 0, is_gain))
    return np.mean(found, axis=0)


def simulated():
    header(
        f"{STUDIES:,} studies each", "equal, by the judge", "equal, corrected", "20 points better, corrected"
    )
    for name, judge in JUDGES.items():
        after, before = promoted(judge, STUDIES)
        power = promoted(Judge(**vars(judge) | {"gain": 0.2}), STUDIES // 5)[0]
        row(name, *(f"{share:.1%}" for share in (before, after, power)))


def read_ratings(path):
    """By rater: systems × articles × aspects, as shares of the scale of 1 to 5."""
    with path.open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda own: (own["strategy"], own["case"], own["aspect"]))
    shape = [len({own[name] for own in rows}) for name in ("strategy", "case", "aspect")]
    ratings = defaultdict(list)
    for own in rows:
        for rater in own.keys() - {"strategy", "case", "aspect"}:
            ratings[rater].append((float(own[rater]) - 1) / 4)
    return {rater: np.reshape(values, shape) for rater, values in sorted(ratings.items())}


def coverage(experts, judge, studies):
    """Each study takes two systems, draws the articles anew, and labels 100 of their 400 ratings.

    It gives how often the experts' difference is in the corrected interval, how often in the judge's own,
    and how many times as many labels it would take to be as precise without the judge.
    """
    rng, found = np.random.default_rng(0), []
    systems, articles, aspects = experts.shape
    group = np.repeat(np.arange(articles), aspects)
    for _ in range(studies):
        (one, other), drawn = rng.choice(systems, 2, replace=False), rng.integers(articles, size=articles)
        judged, real = ((rater[one] - rater[other])[drawn] for rater in (judge, experts))
        truth, alone = (experts[one] - experts[other]).mean(), judged.mean(axis=1)
        state = rng.bit_generator.state
        with_judge = corrected(judged.ravel(), real.ravel(), group, 100, rng)
        rng.bit_generator.state = state  # the same labels again
        without = corrected(0 * judged.ravel(), real.ravel(), group, 100, rng)
        found.append(
            (
                with_judge.lower(ALPHA) <= truth <= with_judge.upper(ALPHA),
                abs(alone.mean() - truth) <= 1.98 * alone.std(ddof=1) / articles**0.5,
                (without.error / with_judge.error) ** 2,
            )
        )
    return np.mean(found, axis=0)


def recorded(path):
    ratings = read_ratings(path)
    experts = ratings.pop("experts")
    header(f"{STUDIES // 2:,} studies each", "the judge's interval covers", "corrected", "labels saved")
    for name, judge in ratings.items():
        after, before, saved = coverage(experts, judge, STUDIES // 2)
        row(name, f"{before:.1%}", f"{after:.1%}", f"{saved:.2f}×")


if __name__ == "__main__":
    simulated()
    for given in sys.argv[1:]:
        recorded(Path(given))
