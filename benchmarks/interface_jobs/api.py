import os
import sys

import numpy as np

import pytest_ablate as ablate

job, cases, rng = sys.argv[1], int(os.environ["TRIALS"]), np.random.default_rng(0)
gold, sides = rng.integers(20, size=cases), {"old": 0.6, "new": 0.8}
if job == "rank":
    ablate.rank({f"variant {n}": rng.random(cases) < 0.5 + n / 50 for n in range(12)})
elif job == "log_loss":
    noise = rng.dirichlet(np.ones(20), cases)
    chances = {name: sure * np.eye(20)[gold] + (1 - sure) * noise for name, sure in sides.items()}
    ablate.compare(chances, gold=gold, metric=job)
else:
    metric = job
    if job == "kappa":
        from sklearn.metrics import cohen_kappa_score

        metric = ablate.Metric(cohen_kappa_score)
    said = {name: np.where(rng.random(cases) < sure, gold, 0) for name, sure in sides.items()}
    ablate.compare(said, gold=gold, metric=metric)
