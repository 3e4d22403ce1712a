"""The working tree may change while a run is going."""

import pytest

STUDY = """
import subprocess
from pathlib import Path

import helper

study = ablate.Study("s", {{"a": 0, "b": 1}}, gate=None)

@study.task([{{"id": n}} for n in range(8)])
def test_it(case):
    if case["id"] == 2:  # as an editor would, from outside this process
        os.system("sleep 0.02; echo '# saved' >> {file}")
    {use}
    return 1
"""


def run(lab, file, use, *how):
    lab.study(STUDY.format(file=file, use=use))
    for name in ("prompt.txt", "app.sh", "helper.py"):
        (lab.path / name).write_text("")
    lab.git("init")
    lab.git("add", ".")
    return lab.run(*how)


@pytest.mark.parametrize(
    ("file", "use"),
    [("prompt.txt", "Path('prompt.txt').read_text()"), ("app.sh", "subprocess.run(['sh', 'app.sh'])")],
)
def test_a_tracked_file_that_is_used_before_and_after_an_edit_is_not_green(lab, file, use):
    run(lab, file, use).red(f"{file} changed while the run was going")


def test_a_worker_sees_it_too(lab):
    run(lab, "prompt.txt", "Path('prompt.txt').read_text()", "-n1").red("changed while the run was going")


def test_editing_a_module_that_is_already_imported_disturbs_nothing(lab):
    run(lab, "helper.py", "Path(helper.__file__).read_text()").green()


def test_a_file_that_the_run_writes_itself_is_no_edit(lab):
    run(lab, "app.sh", "Path('prompt.txt').write_text('x'), Path('prompt.txt').read_text()").green()


def test_a_file_that_is_saved_unchanged_is_no_edit(lab):
    run(lab, "app.sh; touch prompt.txt", "Path('prompt.txt').read_text()").green()
