import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_ablate.report.model import build_report
from pytest_ablate.store.runs import open_run
from pytest_ablate.verdict.stored import judge_stored
from tests.calls.provider import Provider
from tests.lab import Lab, Outcome
from tests.report.browser import browser, contexts, viewport, visit  # noqa: F401


@dataclass
class Session:
    """A finished pytest session, with all four views as it wrote them."""

    lab: Lab
    outcome: Outcome

    @property
    def terminal(self):
        return self.outcome.text.partition("= ablate =")[2].partition("= short test summary")[0]

    @property
    def markdown(self):
        return (self.lab.scratch / "report.md").read_text()

    @property
    def page(self):
        return self.lab.scratch / "report.html"

    def study(self, name):
        return next(study for study in self.outcome.report["studies"] if study["name"] == name)

    def report(self):
        run = open_run(self.lab.runs()[-1])
        return build_report(run, judge_stored(run), command="pytest --ablate")


def run_session(lab, *arguments):
    views = [f"--ablate-{kind}={lab.scratch / f'report.{kind}'}" for kind in ("md", "html")]
    return Session(lab, lab.run(*views, *arguments, GITHUB_STEP_SUMMARY=""))


@pytest.fixture
def session():
    return run_session


def _session_of(name):
    @pytest.fixture(scope="session", name=name)
    def fixture(tmp_path_factory):
        lab = Lab(tmp_path_factory.mktemp(name))
        shutil.copy(Path(__file__).parent / "studies" / f"{name}.py", lab.path / f"test_{name}.py")
        return run_session(lab, "--ablate-budget=100")

    return fixture


@pytest.fixture(scope="session")
def assistant(tmp_path_factory):
    lab, server = Lab(tmp_path_factory.mktemp("assistant")), Provider()
    server.script = lambda served: setattr(served, "tool", len(served.body["messages"]) == 2)
    lab.env["PROVIDER"] = server.url
    lab.write("pyproject.toml", "[tool.ablate.prices]\nm = {input = 5, output = 10}\n")
    shutil.copy(Path(__file__).parent / "studies/assistant.py", lab.path / "test_assistant.py")
    try:
        return run_session(lab)
    finally:
        server.shutdown()
        server.server_close()


router, ablations, markup, doubts = map(_session_of, ["router", "ablations", "markup", "doubts"])
