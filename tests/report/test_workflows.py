import json
import os
import re
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml

WORKFLOWS = Path(__file__).parents[2] / "docs" / "workflows"
ROOT = Path(__file__).parents[2]
STEPS = ROOT / "action" / "steps.sh"


@pytest.mark.parametrize("name", ["pull-request.yml", "incumbent.yml", "shards.yml"])
def test_sample_workflow_passes_actionlint(name):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    lint = subprocess.run(["actionlint", WORKFLOWS / name], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr


BOT = {"login": "github-actions[bot]", "type": "Bot"}
MARKER = "<!-- pytest-ablate: Evals, support -->"


class Comments(BaseHTTPRequestHandler):
    """The part of GitHub's API that lists, adds and edits comments. It gives one comment to a page."""

    def do_GET(self):
        page = int(self.path.partition("cursor=")[2].partition("&")[0] or 0)
        comments = self.server.comments
        link = f'<http://api.github.localhost/repos/o/r/issues/7/comments?cursor={page + 1}>; rel="next"'
        self.reply(comments[page : page + 1], link if comments[page + 1 :] else "")

    def do_POST(self):
        self.server.comments.append({"id": len(self.server.comments), "user": BOT, "body": self.body()})
        self.reply({})

    def do_PATCH(self):
        self.server.comments[int(self.path.removeprefix("/repos/o/r/issues/comments/"))]["body"] = self.body()
        self.reply({})

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]

    def reply(self, value, link=""):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Link", link)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github():
    """A server for `gh` to talk to, on a Unix socket in a folder of its own."""
    if not shutil.which("gh"):
        pytest.skip("gh is not on PATH")
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.UnixStreamServer(f"{folder}/api", Comments) as server,
    ):
        Path(folder, "config.yml").write_text(f"version: 1\nhttp_unix_socket: {folder}/api\n")
        server.env = {
            "GH_CONFIG_DIR": folder,
            "HOME": folder,
            "GH_HOST": "github.localhost",
            "GH_TOKEN": "test",
        }
        server.env |= {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_action_edits_only_its_own_comment(github, tmp_path):
    env = github.env | {"PATH": os.environ["PATH"], "GITHUB_REPOSITORY": "o/r", "GITHUB_WORKFLOW": "Evals"}
    env |= {"NUMBER": "7", "NAME": "support", "FOLDER": str(tmp_path)}

    def push():
        command = ["bash", STEPS, "comment"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=60)
        return [comment["body"] for comment in github.comments]

    github.comments = [
        {"id": 0, "user": {"login": "ann", "type": "User"}, "body": MARKER},
        {"id": 1, "user": BOT, "body": "Coverage fell."},
    ]
    (tmp_path / "report.md").write_text("PASS ±\n", encoding="utf-8")
    assert push() == [MARKER, "Coverage fell.", f"{MARKER}\nPASS ±\n"]
    github.comments.append({"id": 3, "user": BOT, "body": "A preview is up."})
    (tmp_path / "report.md").write_text("FAIL\n")
    assert push() == [MARKER, "Coverage fell.", f"{MARKER}\nFAIL\n", "A preview is up."]
    (tmp_path / "report.md").unlink()
    assert "wrote no report" in push()[2]


def test_the_sample_workflow_fits_the_actions_inputs(lab):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    lab.git("init")
    shutil.copy(ROOT / "action.yml", lab.path)
    workflow = (WORKFLOWS / "pull-request.yml").read_text().replace("OWNER/pytest-ablate@COMMIT", "./")
    for text, status in ((workflow, 0), (workflow.replace("arguments:", "argument:"), 1)):
        lab.write(".github/workflows/evals.yml", text)
        lint = subprocess.run(["actionlint"], cwd=lab.path, capture_output=True, text=True)
        assert lint.returncode == status, lint.stdout + lint.stderr


def test_the_actions_steps_gate_a_shallow_checkout_of_a_pull_request(lab):
    """Each step runs as action.yml has it, on the merge commit alone, which is what GitHub checks out."""
    lab.git("init", "-b", "main")
    lab.git("commit", "--allow-empty", "-m", "Start")
    lab.ablate("init").green()
    (lab.path / "evals/test_router.py").rename(lab.path / "evals/eval_router.py")
    lab.write("pyproject.toml", "[tool.pytest.ini_options]\npython_files = ['eval_*.py']")
    lab.git("add", "-A")
    lab.git("commit", "-m", "The router")
    lab.git("checkout", "--detach")
    router = lab.path / "evals/router.py"
    router.write_text(router.read_text().replace('"charge", ', ""))
    lab.git("commit", "-am", "A loss")
    lab.git("update-ref", "refs/pull/7/merge", "HEAD")
    checkout, temp = lab.scratch / "checkout", lab.scratch / "temp"
    lab.git("init", checkout)
    for command in (
        ("remote", "add", "origin", lab.path.as_uri()),
        ("fetch", "--depth=1", "origin", "refs/pull/7/merge"),
        ("checkout", "FETCH_HEAD"),
    ):
        lab.git("-C", checkout, *command)

    action = yaml.safe_load((ROOT / "action.yml").read_text())
    values = {f"inputs.{name}": given["default"] for name, given in action["inputs"].items()}
    values |= {
        "inputs.token": "made-up",
        "inputs.arguments": "-q  -x",
        "inputs.reason": "It's $(only) text",
        "github.event.before": "",
        "runner.temp": str(temp),
    }
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | lab.env
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "PYTEST_ADDOPTS": "-p ablate"}
    env |= {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_BASE_REF": "main",
        "GITHUB_OUTPUT": str(lab.scratch / "told"),
    }

    def run(step):
        own = {
            name: re.sub(r"\$\{\{ (.*?) }}", lambda m: values[m[1]], text)
            for name, text in step["env"].items()
        }
        return subprocess.run(
            ["bash", "-c", step["run"]], cwd=checkout, env=env | own, capture_output=True, text=True
        )

    history, gate, _ = (step for step in action["runs"]["steps"] if "run" in step)
    assert run(history).returncode == 0 and lab.told() == ["against=main"]
    before = subprocess.check_output(["git", "rev-parse", "main^"], cwd=lab.path, text=True).strip()
    env["GITHUB_BASE_REF"], values["github.event.before"] = "", before  # a push of two commits
    assert run(history).returncode == 0 and lab.told()[-1] == f"against={before}"
    values["steps.history.outputs.against"] = "main"
    done = run(gate)
    assert done.returncode == 1 and "billing fell" in (temp / "ablate-evals/report.md").read_text(), (
        done.stdout
    )
    assert (temp / "ablate-evals/report.html").exists() and "made-up" not in (
        checkout / ".git/config"
    ).read_text()
