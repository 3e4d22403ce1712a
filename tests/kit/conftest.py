from contextlib import contextmanager

import pytest

from pytest_ablate.study.trial import RUNNING, Trial


@pytest.fixture
def in_trial():
    @contextmanager
    def enter(case="c1", strategy="a", seed=0):
        token = RUNNING.set(trial := Trial("task", case, strategy, seed))
        try:
            yield trial
        finally:
            RUNNING.reset(token)

    return enter


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """The default call cache lies under the working folder."""
    monkeypatch.chdir(tmp_path)
