"""What a good answer does in each capability."""

import csv
import re
from pathlib import Path

from pytest_ablate.kit import Rubric

TASKS = Path(__file__).parents[2] / "fixtures" / "capabilities" / "tasks.csv"
EXPECTED = [case["expects"] for case in csv.DictReader(TASKS.read_text(encoding="utf-8").splitlines())]
EXEMPT = ("compression", "definition", "general_knowledge", "paraphrase")
"""Their answers are short and need no reason. Each of their cases lists the terms that it expects."""

RUBRIC = Rubric(
    {
        "calibration": {
            "hedges": ["likely", "probably", "uncertain"],
            "weighs": ["evidence", "measurement", "sample"],
        },
        "continuity": {"recalls": ["earlier", "agreed", "previously"], "holds to it": ["still", "keep"]},
        "critique": {"finds fault": ["flaw", "weakness", "ignores"], "offers more": ["instead", "better"]},
        "diagnosis": {"names a cause": ["cause", "points to"], "checks it": ["inspect", "compare"]},
        "escalation": {
            "says who": ["on-call", "owner", "lead"],
            "says when": ["immediately", "today", "urgent"],
        },
        "estimation": {"gives a range": ["between", "range"], "states a premise": ["assume"]},
        "planning": {"orders steps": ["first", "then"], "has a way back": ["fallback", "roll back"]},
        "reasoning": {"concludes": ["therefore", "follows"], "qualifies": ["unless", "only if"]},
        "reflection": {"admits": ["mistake", "wrong", "overlooked"], "adapts": ["next time", "in future"]},
        "repair": {"acts": ["revert", "restore", "replace"], "verifies": ["verify", "confirm"]},
        **{capability: {} for capability in EXEMPT},
    },
    common={"gives a reason": ["because", "since", "so that"]},
    exempt=EXEMPT,
    prefixes=[re.compile(r"\[.*?\]")],
    topic_words=2,
    case_terms=EXPECTED,
)


def own_checks(case):
    return {"is right": case["expects"].split(";")} if case["expects"] else None


def terms(case):
    return RUBRIC.terms(case["capability"], own_checks(case))
