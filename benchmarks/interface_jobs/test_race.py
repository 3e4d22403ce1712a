import pytest_ablate as ablate

gates = [ablate.best(), ablate.at_most("cost", 0.01)]
study = ablate.Study("race", {f"variant {n}": 0.5 + n / 50 for n in range(13)}, gate=gates)


@study.task("cases.csv")
def test_answers(strategy, rng, trial):
    trial.log(cost=strategy / 100)
    return rng.random() < strategy
