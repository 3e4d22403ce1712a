from app import answer

import pytest_ablate as ablate

gates = [ablate.no_regression(), ablate.must_pass("golden")]
study = ablate.Study("against", baseline=ablate.at("main"), gate=gates)


@study.task("cases.csv", capability="topic")
def test_answers(case):
    return answer(int(case["id"]))
