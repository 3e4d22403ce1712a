import pytest_ablate as ablate

study = ablate.Study("batches", {"old": 3, "new": 7}, metric="macro_f1")


@study.task("cases.csv", batch=512)
def test_classifies(cases, strategy):
    numbers = [int(case["id"]) for case in cases]
    return [ablate.Result(None, gold=n % 20, pred=(n + (n % 21 % strategy == 0)) % 20) for n in numbers]
