import ctypes
import os
import re
import shutil
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

from pytest_ablate import kit
from pytest_ablate.files import replacing
from tests.calls.provider import APP, Provider
from tests.lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
# The tests start thousands of processes, in each of which numpy would start threads that only wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # threads that spin for a busy core are slower than one
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each would compile pytest's plugins again


@pytest.fixture(scope="session")
def data():
    """Public data sets with known answers, which the project does not ship."""
    folder = Path(os.environ.get("ABLATE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent: set ABLATE_DATA to its folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def llama():
    """The real default model, with no cache."""
    if advice := kit.missing_llama():
        pytest.skip(advice)
    return kit.LlamaCpp(cache=False, context=2048)


@pytest.fixture(scope="session")
def quantised(llama):
    """A function that gives that model in another format. The file is kept beside it, for later runs."""
    import llama_cpp

    def in_format(kind):
        target = llama.path.with_suffix(f".{kind}.{llama_cpp.__version__}.gguf")
        if not target.exists():
            params = llama_cpp.llama_model_quantize_default_params()
            params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
            with replacing(target) as new:
                assert not llama_cpp.llama_model_quantize(bytes(llama.path), bytes(new), ctypes.byref(params))
        return target

    return in_format


@pytest.fixture(scope="session")
def llama_server(quantised, tmp_path_factory):
    """The address of llama.cpp's own server, with that model."""
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH")
    # A build for any processor is three times as quick on these weights as on F16.
    log, weights = tmp_path_factory.mktemp("server") / "log", quantised("Q8_0")
    options = ["--host=127.0.0.1", "--port=0", "--ctx-size=2048", "--parallel=2", "--threads=1", "--offline"]
    with log.open("w") as output:
        words = [word for option in options for word in option.split("=")]
        server = subprocess.Popen([program, "--model", weights, *words], stdout=output, stderr=output)
    try:
        yield wait_for(server, log)
    finally:
        server.kill()
        server.wait()


def wait_for(server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        if address := re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text(errors="replace")):
            with suppress(OSError), urllib.request.urlopen(f"{address[1]}/health"):
                return address[1]
        time.sleep(0.05)
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')}")


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def provider(lab):
    """A server outside the lab's sessions, and a project whose `app` calls it. Each call costs a cent."""
    server = Provider()
    lab.env["PROVIDER"] = server.url
    lab.write("pyproject.toml", "[tool.ablate.prices]\nm = {input = 5, output = 10}\n")
    lab.write("app.py", APP)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(params=[(), ("-n", "2")], ids=["serial", "xdist"])
def how(request):
    """pytest's arguments for each way to run a session."""
    return request.param


@pytest.fixture(autouse=True)
def _outside_github(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    """`.ci/run` installs everything, so a skip there hides a test."""
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
