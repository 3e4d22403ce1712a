"""Logs that the tools themselves wrote: their current releases (see logs/write_logs.py), and older ones."""

import contextlib
import json
import random
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

import pytest_ablate as ablate
from pytest_ablate.cli import main
from pytest_ablate.store.sources import read_source

LOGS = Path(__file__).parent / "logs"
FILES = sorted(str(path.relative_to(LOGS)) for path in LOGS.glob("*/**/*.*") if path.suffix != ".pyc")


@pytest.fixture(autouse=True)
def _among_logs(monkeypatch):
    monkeypatch.chdir(LOGS)


def scores_by_id(run):
    found = defaultdict(list)
    for trial in run.trials.sort_by("seed").to_pylist():
        found[run.cases["case"][trial["case_row"]].as_py()].append(trial["score"])
    return found


@pytest.mark.parametrize(
    ("sources", "baseline", "options", "cases", "trials"),
    [
        (["inspect/old.eval", "inspect/new.eval"], "old", {}, 6, 24),
        (["inspect/old.eval", "inspect/new.eval"], "mockllm/old", {}, 6, 24),
        (["pydantic-evals/old.json", "pydantic-evals/new.json"], "old", {}, 6, 24),
        (["promptfoo/two_providers.json"], "old", {}, 6, 24),
        (["promptfoo/two_providers.json"], "old", {"score": "right"}, 6, 24),
        (["lm-eval"], "old", {"score": "acc,exact_match", "filter": "number"}, 12, 24),
        (["lm-eval/old", "lm-eval/new"], "old", {"score": "acc_norm,exact_match,number"}, 12, 24),
    ],
)
def test_compares_two_models(sources, baseline, options, cases, trials):
    (comparison,) = ablate.compare(sources, baseline=baseline, gate="v2-literal", **options)
    assert (comparison.baseline_value, comparison.candidate_value) == pytest.approx((2 / 6, 5 / 6))
    assert (comparison.verdict, comparison.cases, comparison.groups) == ("pass", cases, 6)
    assert comparison.trials == trials
    assert ablate.compare(sources, baseline=baseline, group="topic", **options)[0].groups == 2


def test_a_filter_changes_the_scores_and_tasks_are_capabilities():
    (comparison,) = ablate.compare("lm-eval", baseline="old", score="acc,exact_match", filter="whole")
    values = {capability.name: capability.candidate_value for capability in comparison.capabilities}
    assert values == pytest.approx({"choices": 5 / 6, "sums": 0})


def test_a_results_file_stands_for_its_samples_and_is_refused_alone(tmp_path):
    (results,) = LOGS.glob("lm-eval/new/results_*")
    assert len(read_source(results, score="acc,exact_match", filter="whole").cases) == 12
    with pytest.raises(ablate.InputError, match="--log_samples"):
        read_source(shutil.copy(results, tmp_path))


def test_a_log_likelihood_is_not_taken_for_the_perplexity_that_it_is_logged_as(tmp_path):
    (samples,) = LOGS.glob("lm-eval/new/samples_choices*")
    copy = tmp_path / samples.name
    copy.write_text(samples.read_text().replace("acc_norm", "perplexity"))
    assert "metric_perplexity" not in read_source(copy).trials.column_names


def test_prompts_are_strategies_and_outputs_and_costs_come_along():
    run = read_source("promptfoo/two_prompts.jsonl")
    assert set(run.manifest.studies[0].strategies) == {"{{q}}", "Work out {{q}}"}
    assert set(run.trials["output"].to_pylist()) == {"0", "2", "4", "6", "8", "10"}
    assert set(run.trials["metric_cost"].to_pylist()) == {0.01}


@pytest.mark.parametrize("tool", ["inspect", "pydantic-evals", "promptfoo"])
def test_a_failed_call_is_an_error_and_not_a_zero(tool):
    trials = read_source(f"{tool}/one_error.json").trials.to_pylist()
    (failed,) = [trial for trial in trials if trial["status"] != "ok"]
    assert (len(trials), failed["status"], failed["score"]) == (6, "error", None)
    assert "the provider is down" in failed["error"]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("inspect/two_scorers.eval", "several scorers. Choose one with --score: match, includes"),
        ("pydantic-evals/two_scorers.json", "--score: EqualsExpected, IsInstance, assertions"),
        ("lm-eval", "several scorers. Choose one with --score: acc, acc_norm"),
        ("lm-eval --score acc,exact_match", "several filters. Choose one with --filter: whole, number"),
        ("inspect/old.eval --score f1", "no scorer 'f1'. Choose one with --score: match"),
        ("promptfoo/unscored.json", "is unscored"),
        ("promptfoo/broken_judge.jsonl", "every sample ended in an error (the judge is down)"),
        ("inspect/old.eval inspect/shuffled.eval", "stands for different inputs"),
    ],
)
def test_a_log_that_cannot_be_compared_names_the_cause_and_the_option(capsys, sources, message):
    assert main(["compare", *sources.split(), "--baseline", "old"]) == 2
    assert message in capsys.readouterr().err


def test_a_run_that_stopped_is_incomplete():
    (comparison,) = ablate.compare(["a=inspect/stopped.json", "b=inspect/stopped.json"], baseline="a")
    assert comparison.verdict == "incomplete"
    assert "stopped at an error. Finish the run, or pass --common-cases" in " ".join(comparison.reasons)


@pytest.mark.parametrize(
    ("name", "key"), [("inspect/one_error.json", "samples"), ("promptfoo/old.json", "results")]
)
def test_a_log_that_lost_samples_says_that_it_is_cut_off(tmp_path, name, key):
    log = json.loads(Path(name).read_text())
    (log if key == "samples" else log["results"])[key].pop()
    (tmp_path / "log.json").write_text(json.dumps(log))
    (fault,) = read_source(tmp_path / "log.json").manifest.state("results").faults
    assert "is cut off: it holds 5 of 6" in fault


def test_keys_from_the_environment_are_redacted(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "provider")
    errors = read_source("promptfoo/one_error.json").trials["error"].drop_null().to_pylist()
    assert errors == ["the [redacted SOME_API_KEY] is down"]


@pytest.mark.parametrize("name", [name for name in FILES if "results_" not in name])
def test_a_damaged_log_gives_a_message_or_a_run_and_never_a_traceback(tmp_path, name):
    rng, whole, path = random.Random(name), Path(name).read_bytes(), tmp_path / Path(name).name
    path.write_bytes(whole[:-20])
    with pytest.raises(ablate.InputError, match="cut off"):
        read_source(path)
    for _ in range(15):
        start = rng.randrange(len(whole))
        path.write_bytes(whole[:start] + rng.choice([b"x", b"1", b'"']) + whole[start + 1 :])
        with contextlib.suppress(ablate.InputError):
            assert len(read_source(path, score="match,EqualsExpected,acc,exact_match,whole,score").trials)


def test_published_inspect_logs(data):
    expected = json.loads((data / "native" / "expected.json").read_text())
    for name, known in expected["inspect"].items():
        if "unscored" in name:
            with pytest.raises(ablate.InputError, match=r"is unscored.*inspect score"):
                read_source(data / "native" / name)
            continue
        run = read_source(data / "native" / name)
        assert scores_by_id(run) == known["recomputed"]["scores_by_id"]
        assert run.manifest.studies[0].strategies == (known["model"],)
        faults = " ".join(run.manifest.state("results").faults)
        assert ("was cancelled" in faults) == bool(faults) == (known["status"] == "cancelled")


def test_published_lm_eval_logs(data):
    expected = json.loads((data / "native" / "expected.json").read_text())
    for name, known in expected["lm_eval"].items():
        run = read_source(data / "native" / name)
        assert scores_by_id(run) == {case: [score] for case, score in known["recomputed"]["scores"].items()}
        assert "holds 3 of the 100 documents" in run.manifest.state("results").faults[0]


@pytest.mark.parametrize(
    ("pattern", "baseline", "delta"),
    [("inspect/arc_easy_*", "ollama/qwen2.5:0.5b", 2 / 3), ("lm_eval/*/samples_*", "gemma3-12b-u1", 1 / 3)],
)
def test_published_logs_with_unequal_or_missing_cases_need_common_cases(data, pattern, baseline, delta):
    logs = sorted((data / "native").glob(pattern))
    assert ablate.compare(logs, baseline=baseline)[0].verdict == "incomplete"
    (comparison,) = ablate.compare(logs, baseline=baseline, common_cases=True)
    assert (comparison.cases, comparison.delta) == (3, pytest.approx(delta))
    assert comparison.verdict == "inconclusive"
