import shutil
import subprocess
from pathlib import Path

import pytest

WORKFLOWS = Path(__file__).parents[2] / "docs" / "workflows"


@pytest.mark.parametrize("name", ["pull-request.yml", "incumbent.yml", "shards.yml"])
def test_sample_workflow_passes_actionlint(name):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    lint = subprocess.run(["actionlint", WORKFLOWS / name], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr
