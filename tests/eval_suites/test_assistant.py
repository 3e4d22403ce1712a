"""The worked assistant, in a repository of its own, so that the test can have a main and a branch."""

import json
import re
import shutil
from pathlib import Path

import pytest

SUITE = Path(__file__).parents[2] / "eval_suites" / "assistant"


@pytest.fixture
def suite(lab):
    copy = shutil.copytree(SUITE, lab.path / "eval_suites/assistant", ignore=shutil.ignore_patterns("__py*"))
    (lab.path / "eval_suites/__init__.py").touch()
    lab.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']\n")
    lab.write(".gitignore", "__pycache__\n")
    lab.git("init", "-b", "main")
    lab.git("add", ".")
    lab.git("commit", "-m", "Start")
    return copy


def flawless(served):
    """In the model's place: it repeats what it was told, calls the right tool, and judges truly."""
    messages = served.body["messages"]
    last = messages[-1]["content"]
    message = {"role": "assistant", "content": last if len(messages) > 2 else messages[0]["content"]}
    if "response_format" in served.body:
        shown = json.loads(last)
        message["content"] = json.dumps(
            {"ruling": "pass" if shown["reference"] in shown["answer"] else "fail"}
        )
    elif "tools" in served.body:
        name = "cancel_order" if re.search("[Cc]ancel|Stop|no longer", last) else "track_order"
        function = {"name": name, "arguments": json.dumps({"order": int(re.search(r"\d{4}", last)[0])})}
        message |= {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    reply = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    served.change = lambda pieces: [reply]


def test_a_wrong_article_fails_each_gate_and_only_its_conversations_are_sent_twice(provider, lab, suite):
    provider.script = flawless
    articles = suite / "helpdesk/articles.md"
    articles.write_text(articles.read_text().replace("30 days", "3 days"))
    outcome = lab.run(OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="none")
    outcome.red("returns fell from 100.0% to 50.0%", "returns (judged) fell", "did not pass: returns-1")
    (comparison,) = outcome.comparisons
    assert (comparison["losses"], comparison["diverged"]) == (4, 5)  # one more question gets that article
    assert outcome.report["calls"]["sent"] == len(provider.served) < outcome.report["calls"]["made"]


def test_a_conversation_runs_against_llama_server(lab, suite, llama_server):
    outcome = lab.run("--ablate-case=returns-1", OPENAI_BASE_URL=f"{llama_server}/v1", OPENAI_API_KEY="none")
    outcome.green("call 4: judge")
    trials = lab.trials()
    assert [(row["status"], row["metric_calls"]) for row in trials] == [("ok", 3), ("ok", 3)]
    assert sum(row["sent"] for row in trials) == sum(row["shared"] for row in trials) == 4
