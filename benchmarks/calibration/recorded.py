"""Races on recorded results: `python -m benchmarks.calibration.recorded results.csv`.

The table has the columns case, strategy and score, and one seed. Each strategy is the baseline in turn, and
each race meets the cases in another order.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from benchmarks.calibration.study import simulate
from benchmarks.calibration.world import Scenario, World

ORDERS = 10


class Recorded(World):
    """A world whose strategies give these scores: a row for each, the baseline's first."""

    def __init__(self, scenario, scores):
        super().__init__(scenario, 0)
        self.recorded = dict(zip(scenario.plan.strategies, scores, strict=True))

    def draw(self, strategy, seed):
        return self.recorded[strategy]


def read(path):
    """Strategies × cases, the best strategy first."""
    with Path(path).open(encoding="utf-8") as file:
        scores = {(row["strategy"], row["case"]): float(row["score"]) for row in csv.DictReader(file)}
    strategies, cases = (sorted(set(names)) for names in zip(*scores, strict=True))
    table = np.array([[scores[strategy, case] for case in cases] for strategy in strategies])
    return table[np.argsort(-table.mean(axis=1), kind="stable")]


def main(path):
    table, rng = read(path), np.random.default_rng(0)
    count, cases = table.shape
    scenario = Scenario(gate="best", groups=cases, candidates=count - 1, races=True, max_seeds=1)

    def against(place):
        scores = table[[place, *(other for other in range(count) if other != place)]]
        return [scores[:, rng.permutation(cases)] for _ in range(ORDERS)]

    third = count // 3
    rows = {
        f"ranks {start + 1} to {start + third}": [
            s for place in range(start, start + third) for s in against(place)
        ]
        for start in (0, third, 2 * third)
    }
    rows["any"] = [scores for own in rows.values() for scores in own]
    rows["scores shuffled within each case"] = [rng.permuted(table, axis=0) for _ in range(500)]
    print("| the baseline | races | a winner | the best candidate wins | trials / planned |")
    print("| --- | ---: | ---: | ---: | ---: |")
    results = {}
    for name, studies in rows.items():
        found = [
            results.get(id(s)) or results.setdefault(id(s), simulate(Recorded(scenario, s))) for s in studies
        ]
        shares = (
            f"{np.mean([each[figure] for each in found]):.1%}"
            for figure in ("pass", "first passes", "trials")
        )
        print(f"| {name} | {len(found)} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
