"""Which parts of an exemplar retriever earn their place, over 14 capabilities? And may it be promoted?"""

import functools
import os

import pytest_ablate as ablate
from eval_suites.capabilities.retriever import COMPONENTS, EXEMPLARS, Retriever
from eval_suites.capabilities.scoring import RUBRIC, TASKS, own_checks, terms

ablation = ablate.Study("capabilities", ablate.leave_one_out(Retriever, COMPONENTS))
full = functools.cache(lambda: Retriever(frozenset(COMPONENTS)))
ablation.audit(
    text="prompt",
    terms=terms,
    train=EXEMPLARS,
    retrieved=lambda case: full().retrieve(case["prompt"], case["capability"]),
    files=TASKS.parent,
)


def answers(case, strategy):
    answer = strategy(case["prompt"], case["capability"])
    score = RUBRIC.score(answer, case["prompt"], case["capability"], own_checks(case))
    return ablate.Result(score, output=answer)


def task_of(study):
    return study.task(TASKS, group="topic", capability="capability")(answers)


test_answers = task_of(ablation)

# A release is judged against the ledger, so it runs only when one is named: RETRIEVER=plain, or full.
if version := os.environ.get("RETRIEVER"):
    release = ablate.Study("retriever-release", baseline=ablate.INCUMBENT)
    release.strategy(lambda: Retriever({"plain": (), "full": COMPONENTS}[version]), name=version)
    test_release = task_of(release)
