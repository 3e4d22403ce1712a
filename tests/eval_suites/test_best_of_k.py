import json
import shutil
from pathlib import Path

import pytest

from eval_suites.best_of_k import programs
from pytest_ablate import kit

SUITE = Path(programs.__file__).parent
LINES = programs.BUNDLED.read_text().splitlines()

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="the sandbox needs bubblewrap")


def test_each_task_passes_its_solution_and_fails_a_constant():
    assert len(LINES) >= 150
    for task in map(json.loads, LINES):
        scope = {}
        exec(task["prompt"] + task["canonical_solution"] + task["test"], scope)
        scope["check"](scope[task["entry_point"]])
        for constant in (None, True, False, 0, [], ""):
            with pytest.raises(AssertionError):
                scope["check"](lambda *_, constant=constant: constant)


def test_a_humaneval_file_is_read_and_checked(data, monkeypatch):
    monkeypatch.setattr(programs, "TASKS", data / "humaneval" / "tasks.jsonl")
    first, *rest = programs.read_programs()
    solution = json.loads(programs.TASKS.read_text().split("\n")[0])["canonical_solution"]
    assert len({program.group for program in rest}) == 163
    assert first.passes(f"\n{solution}") and not first.passes("\n    return True")


@pytest.mark.skipif(bool(kit.missing_llama()), reason=str(kit.missing_llama()))
def test_a_slice_runs_on_the_real_model(lab, quantised):
    tasks = lab.write("tasks.jsonl", "\n".join(LINES[4::20]))
    options = ["--ablate-seeds=1", f"--ablate-dir={lab.path / '.ablate'}", "-p", "no:cacheprovider"]
    options.append(f"--ablate-model={quantised('Q8_0')}")
    outcome = lab.run(SUITE, *options, BEST_OF_K_TASKS=tasks, OMP_NUM_THREADS=1).green()
    against = {c["candidate"]: c for c in outcome.comparisons if c["baseline"] in ("random", "even")}
    assert len(against) == 11 and {(c["cases"], c["errors"]) for c in against.values()} == {(8, 0)}
    oracle = against["oracle"]
    assert oracle["candidate_value"] == oracle["metrics"]["pass_at_k"]["baseline_value"] > 0
    assert all(c["candidate_value"] <= oracle["candidate_value"] for c in against.values())
    logged = {name for row in lab.trials() for name, value in row.items() if value is not None}
    for metric in ("held_out_auc", "energy_separation", "tier4_pass_rate", "mixed_first_pick", "samples"):
        assert any(name.endswith(metric) for name in logged)
