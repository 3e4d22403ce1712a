"""Each private name of pytest and xdist still exists, and still means what `plugin/compat.py` takes it to."""

import inspect
import re
from pathlib import Path

import execnet
import pytest

import pytest_ablate
from pytest_ablate.plugin import compat

ACROSS_PROCESSES = """
from pytest_ablate.plugin import compat

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    if not hasattr(session.config, "workerinput"):
        loop = compat.EventLoop(session.config, lambda word: tell(word, compat.worker_count(session.config)))
        loop.post(word="posted")
    result = yield
    if not hasattr(session.config, "workerinput"):
        tell(loop.is_finished, loop.stop_reason, callable(loop.step))
    return result
"""
RUNS_ITEMS = """
from pytest_ablate.plugin import compat

def pytest_runtest_protocol(item, nextitem):
    tell(*(report.when for report in compat.run_item_unlogged(item, nextitem)))
    tell(compat.unknown_ini_keys(item.config), compat.custom_options(item.config, ()).get("model"))
    tell(compat.typed_options(item.config)["model"])
    return compat.run_item(item, nextitem)

def pytest_addoption(parser):
    parser.addoption("--model")
"""


@pytest.fixture
def answer():
    return 42


@pytest.mark.parametrize("number", [7])
def test_an_items_fixtures_and_id(request, answer, number):
    item = request.node
    assert tuple(compat.argument_names(item)) == ("request", "answer", "number")
    assert "answer" in compat.fixtures_in_force(item) and "number" not in compat.fixtures_in_force(item)
    assert compat.fixture_definitions(item, "answer")[-1].func() == compat.fixture_value(item, "answer") == 42
    assert "answer" in compat.fixture_info(item).names_closure and not compat.no_fixtures().names_closure
    assert (compat.with_id(item.callspec, "new").id, compat.with_id(None, "new").id) == ("7-new", "new")
    assert compat.was_imported(item.getparent(pytest.Module))


def test_selection(request):
    keeps = compat.keyword_test("selection and new", request.node)
    assert keeps(lambda word: word == "new") and not keeps(lambda word: False)
    assert compat.keyword_test("and and", request.node) is None
    assert compat.matches_pattern("test_*.py", Path("/a/test_b.py"))
    assert isinstance(compat.skip_here("why"), pytest.skip.Exception)


def test_running_items_and_reading_options(lab):
    lab.write("conftest.py", RUNS_ITEMS)
    lab.write("test_plain.py", "def test_it(): pass")
    lab.write("pyproject.toml", "[tool.pytest.ini_options]\nmisspelt = 1")
    lab.pytest("--model=small").green("1 passed")
    assert lab.told() == ["setup call teardown", "['misspelt'] small", "small"]


def test_xdists_event_loop(lab):
    lab.write("conftest.py", ACROSS_PROCESSES)
    lab.write("test_plain.py", "def test_it(): pass")
    lab.pytest("-n1").green("1 passed")
    assert lab.told() == ["posted 1", "True None True"]


def test_execnets_gateway_still_sends_through_the_method_that_is_locked():
    gateway = execnet.makegateway()
    try:
        sent, send = [], gateway._send
        gateway._send = lambda *arguments: sent.append(send(*arguments))
        compat.send_one_at_a_time(gateway)
        channel = gateway.remote_exec("channel.send(channel.receive())")
        channel.send("echo")
        assert channel.receive(30) == "echo" and len(sent) == 2
    finally:
        gateway.exit()


def test_every_helper_is_tested_here_and_no_other_module_uses_a_private_name():
    own = Path(__file__).read_text()
    helpers = [name for name, value in vars(compat).items() if inspect.getmodule(value) is compat]
    assert [name for name in helpers if f"compat.{name}(" not in own] == []
    private = re.compile(r"\b(?:item|base|config|session|node|report|module|callspec|parser)\._[a-z]")
    files = (Path(pytest_ablate.__file__).parent / "plugin").glob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["compat.py"]
