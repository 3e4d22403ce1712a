from pathlib import Path

import pytest
from scipy import stats

from eval_suites.lesson_gate import lessons
from pytest_ablate import kit

SUITE = Path(lessons.__file__).parent
# In the model's place: it repeats its last rule, and as a judge it picks the answer with the true figure.
SCRIPTED = """
    import json, re
    from pytest_ablate import kit

    class Scripted(kit.Model):
        def identity(self):
            return "scripted"

        def _generate(self, request):
            system, user = (message["content"] for message in request.prompt)
            tell(os.environ.get("LESSON_BETA_GATE"), "judge" if request.schema else "answer", "gate-" in user)
            if not request.schema:
                return kit.Answer((kit.Reply(system.split(". ")[-1]),))
            shown = json.loads(user)
            figure = re.search(r"truth: (\\d+)", shown["question"])[1]
            a, b = (figure in re.findall(r"\\d+", shown[side]) for side in "AB")
            return kit.Answer((kit.Reply(json.dumps({"ruling": "tie" if a == b else "AB"[b]})),))

    kit.configured_model = Scripted
"""


def run(lab, *arguments, **env):
    return lab.run(SUITE, f"--ablate-dir={lab.path / '.ablate'}", "-p", "no:cacheprovider", *arguments, **env)


@pytest.fixture
def scripted(lab):
    lab.write("scripted.py", SCRIPTED)
    return ["-o", f"pythonpath={lab.path} {SUITE.parents[1]}", "-p", "scripted"]


def test_the_gate_is_the_beta_bound_and_only_under_its_flag(monkeypatch):
    records = [(a, c) for a in range(30) for c in range(8)]
    for flag in "01":
        monkeypatch.setenv(lessons.FLAG, flag)
        for a, c in records:
            passes = a + c >= 5 and stats.beta.ppf(0.05, a + 1, c + 1) >= 0.7
            expected = passes if flag == "1" else (a + 1) / (a + c + 2) >= 0.7
            assert lessons.decide(lessons.Lesson("", "", "", a, c)).graduates == expected


def test_the_arms_differ_and_the_judge_is_blind(lab, scripted):
    (comparison,) = run(lab, *scripted).red("the drop is 67%, over 50%").comparisons
    graduated = comparison["metrics"]["graduated"]
    assert (graduated["baseline_value"], graduated["candidate_value"]) == pytest.approx((0.6, 0.2))
    assert comparison["wins"] and comparison["losses"]
    assert comparison["metrics"]["judge_agreement"]["candidate_value"] == 1
    assert lab.told() == ["0 answer False", "1 answer False", "None judge False", "None judge False"] * 20
    lab.ablate("show", "password-6").green("graduates: 3 of 3", "blocked: 3 of 3", "fewer than 5 firings")


def test_a_dry_run_calls_no_model(lab, scripted):
    run(lab, *scripted, "--ablate-dry-run").green("100 trials, 9,300 tokens")
    assert lab.told() == []


@pytest.mark.skipif(bool(kit.missing_llama()), reason=str(kit.missing_llama()))
def test_a_slice_runs_on_the_real_model(lab):
    run(lab, "--ablate-case=q-warranty", "--ablate-seeds=1", OMP_NUM_THREADS=1).says("gate-off:", "gate-on:")
    (trial,) = lab.trials()
    assert (trial["status"], trial["metric_calls"], trial["metric_judge_calls"]) == ("ok", 2, 2)
