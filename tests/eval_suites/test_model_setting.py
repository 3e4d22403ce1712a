"""The three studies of a live model take it from the `model` setting."""

import json
from pathlib import Path

import pytest

from eval_suites.best_of_k import programs
from pytest_ablate import kit
from pytest_ablate.settings import ServedModel, served_model

SUITES = Path(programs.__file__).parents[1]


def run(lab, *arguments, **env):
    return lab.run(*arguments, f"--ablate-dir={lab.path / '.ablate'}", "-p", "no:cacheprovider", **env)


@pytest.fixture
def without_llama(lab):
    lab.write("no_llama.py", "sys.modules['llama_cpp'] = None")
    return ["-o", f"pythonpath={lab.path} {SUITES.parent}", "-p", "no_llama"]


@pytest.mark.parametrize(
    ("setting", "served"),
    [
        ("http://localhost:8080/v1", ServedModel("default", "http://localhost:8080/v1")),
        ("qwen3:4b@http://localhost:11434/v1", ServedModel("qwen3:4b", "http://localhost:11434/v1")),
        ("org/m@2024@https://me:pw@host/v1", ServedModel("org/m@2024", "https://me:pw@host/v1")),
        ("openai:gpt-4.1-mini", ServedModel("gpt-4.1-mini", None)),
        ("models/small.gguf", None),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", None),
        (None, None),
    ],
)
def test_the_setting_names_a_served_or_a_local_model(setting, served):
    assert served_model(setting) == served


def test_a_dry_run_needs_no_llama_cpp(lab, without_llama):
    suites = [SUITES / name for name in ("best_of_k", "lesson_gate", "tool_routing")]
    outcome = run(lab, *suites, *without_llama, "--ablate-dry-run")
    outcome.green("5,148 trials", "100 trials, 9,300 tokens", "224 trials")


def test_a_local_model_without_llama_cpp_says_what_to_install(lab, without_llama):
    run(lab, SUITES / "lesson_gate", *without_llama).red("pip install '.[llama]'")


@pytest.mark.parametrize(("suite", "case"), [("lesson_gate", "q-warranty"), ("tool_routing", "r001")])
def test_a_served_model_needs_no_llama_cpp(lab, provider, without_llama, suite, case):
    provider.script = lambda served: setattr(served, "text", '{"ruling": "tie"}')
    options = ["-o", f"ablate_model=m@{provider.url}/v1", f"--ablate-case={case}", "--ablate-seeds=1"]
    run(lab, SUITES / suite, *without_llama, *options).green()
    assert {(row["status"], row["metric_calls"] > 0) for row in lab.trials()} == {("ok", True)}


@pytest.mark.skipif(bool(kit.missing_llama()), reason=str(kit.missing_llama()))
def test_best_of_k_on_a_served_model_has_no_ranker_on_hidden_states(lab, provider):
    lines = programs.BUNDLED.read_text().splitlines()[4::20]
    solutions = {task["prompt"].rstrip(): task["canonical_solution"] for task in map(json.loads, lines)}

    def every_other_is_right(served):
        text = "\n" + (solutions[served.body["prompt"]] if provider.count % 2 else "    pass")
        choice = {"text": text, "finish_reason": "stop", "logprobs": {"token_logprobs": [-1.0]}}
        served.change = lambda pieces: [json.dumps({"choices": [choice]}).encode()]

    provider.script = every_other_is_right
    tasks = lab.write("tasks.jsonl", "\n".join(lines))
    options = ["-o", f"ablate_model={provider.url}/v1", "--ablate-seeds=1", "--ablate-study=best-of-k"]
    outcome = run(lab, SUITES / "best_of_k", *options, BEST_OF_K_TASKS=tasks, OMP_NUM_THREADS=1).green()
    assert {row["status"] for row in lab.trials()} == {"ok"}
    candidates = {comparison["candidate"] for comparison in outcome.comparisons}
    assert {"logprob", "external-mlp"} <= candidates and "self-mlp" not in candidates


def test_another_served_model_does_not_resume_the_run(lab):
    lab.study("""
        study = ablate.Study("s", {"a": 0, "b": 1}, gate=None)

        @study.task([{"id": 1}])
        def test_it(strategy):
            return strategy
    """)
    lab.run("-o", "ablate_model=small@http://127.0.0.1:1/v1").green()
    lab.run("-o", "ablate_model=large@http://127.0.0.1:1/v1", "--ablate-resume").green("ran afresh")
