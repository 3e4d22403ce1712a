import ast
import functools
import importlib.util
import runpy
import sys
import textwrap

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.study.fingerprint import (
    dependency_fingerprint,
    fingerprint,
    metric_fingerprint,
    strategy_fingerprint,
)
from pytest_ablate.study.syntax import parse_imports

SOURCE = """
import functools
import re
from math import floor, sqrt

import pytest

LIMIT = 3
UNUSED = 1
WEIGHTS = {"a": 1}
WEIGHTS["b"] = 2
WEIGHTS.update(c=3)
answer = "a global with the name of a local"


class Study:
    def task(self, *args, **options):
        return lambda function: function


class Judge:
    def __init__(self, rubric, concurrency):
        self.rubric = rubric

    def ablate_fingerprint(self):
        return self.rubric


class Router:
    def __call__(self, text):
        return text.upper()


class Row:
    text: str


def shout(text):
    return text + "!"


@functools.cache
def clean(text):
    return re.sub("x", "", text)[:LIMIT]


def score(answer, model: Router):
    return sqrt(WEIGHTS[clean(answer)]) and f"{answer!r:>{LIMIT}} and " f"{LIMIT:.2f}é"


@pytest.fixture
def base():
    return 10


@pytest.fixture(name="margin")
def margin_fixture(base):
    return base + 1


study = Study()
judge = Judge("be fair", concurrency=2)
STRATEGIES = {"router": Router(), "shout": shout}


@pytest.mark.filterwarnings("ignore")
@study.task("cases.csv", timeout=5)
def test_task(case: Row, strategy: Router, margin):
    answer = strategy(case.text)
    assert strategy in STRATEGIES.values() or strategy is shout or isinstance(strategy, Router)
    return score(answer, strategy) > margin and judge
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(source, name="example"):
        path = tmp_path / f"{name}.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module

    return load


@pytest.fixture
def of(load, tmp_path):
    def of(source=SOURCE, depends=()):
        module = load(source)
        return fingerprint(module.test_task, depends, tmp_path, [module.study, *module.STRATEGIES.values()])

    return of


def test_is_the_same_on_every_python(of):
    assert of() == "bb05b4ed79b99f29"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "    answer = strategy(case.text)",
            '    """Doc."""\n    # why\n    answer = strategy(\n case.text,\n)',
        ),
        ('re.sub("x", "", text)', "(re.sub('x', u'', text))"),
        ('and " f"', "and "),
        ("from math import floor, sqrt", "from math import sqrt\nfrom math import ceil"),
        ("def clean(text):", "def clean(text: str) -> str:"),
        ("UNUSED = 1", "UNUSED = 2"),
        ("a global with", "another global with"),
        ("text.upper()", "text.lower()"),
        ('text + "!"', 'text + "?"'),
        ('"shout": shout}', '"shout": shout, "more": Router()}'),
        ("timeout=5", "timeout=9, retries=2"),
        ('@pytest.mark.filterwarnings("ignore")\n', ""),
        ("concurrency=2", "concurrency=8"),
        ("and judge\n", "and judge\n@study.task()\ndef test_other(): pass\n@pytest.fixture\ndef f(): pass"),
    ],
)
def test_ignores_layout_strategies_and_run_options(of, old, new):
    assert old in SOURCE
    assert of(SOURCE.replace(old, new)) == of()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("> margin", ">= margin"),
        ('re.sub("x"', 're.sub("y"'),
        ("LIMIT = 3", "LIMIT = 4"),
        ('WEIGHTS["b"] = 2', 'WEIGHTS["b"] = 5'),
        ("update(c=3)", "update(c=4)"),
        ("from math import floor, sqrt", "from cmath import sqrt"),
        (":.2f", ":.3f"),
        ("return 10", "return 20"),
        ("text: str", "text: int"),
        ("be fair", "be harsh"),
        ("timeout=5", "timeout=5, on_error='exclude'"),
        ('filterwarnings("ignore")', 'parametrize("margin", [1])'),
    ],
)
def test_sees_every_change_to_scoring(of, old, new):
    assert old in SOURCE
    assert of(SOURCE.replace(old, new)) != of()


def test_a_constant_equal_to_a_strategy_still_counts(load, tmp_path):
    source = "LIMIT = {}\ndef test_task(strategy): return strategy > LIMIT"
    one, two = (fingerprint(load(source.format(n)).test_task, (), tmp_path, [1, 2]) for n in (1, 2))
    assert one != two


def test_follows_methods_and_closures(load, tmp_path):
    source = """
        def make(limit):
            class TestIt:
                def helper(self): return {}
                def other(self): return {}
                def test_task(self): return self.helper() > limit
            return TestIt.test_task
    """

    def of(helper, other, limit):
        return fingerprint(load(source.format(helper, other)).make(limit), (), tmp_path, ())

    assert of(1, 1, 1) == of(1, 2, 1)
    assert len({of(1, 1, 1), of(2, 1, 1), of(1, 1, 2)}) == 3


def test_depends_on_files_folders_and_modules(of, load, tmp_path):
    (tmp_path / "rubrics").mkdir()
    rubric = tmp_path / "rubrics" / "a.txt"
    rubric.write_bytes(b"one\ntwo\n")
    scorer = load("import os, re\ndef f(x): return x + 1", "scorer")
    before = of(depends=["rubrics", scorer])
    assert before == of(depends=["scorer.py", "rubrics"]) == of(depends=["scorer", "rubrics"]) != of()

    rubric.write_bytes(b"one\r\ntwo\r\n")
    (tmp_path / "rubrics" / ".DS_Store").write_text("x")
    scorer = load("import re\nimport os\n\ndef f(x):\n    return x+1  # more", "scorer")
    assert of(depends=["rubrics", scorer]) == before
    assert of(depends=["rubrics", load("import os, re\ndef f(x): return x + 2", "scorer")]) != before
    changed = of(depends=["rubrics"])
    rubric.write_text("three")
    assert of(depends=["rubrics"]) != changed


def test_a_strategy_in_a_declared_module_is_left_out(load, tmp_path):
    def of(strategy, scorer):
        module = load(f"def strategy(): return {strategy}\ndef scorer(): return {scorer}", "both")
        return fingerprint(len, [module], tmp_path, [module.strategy])

    assert of(1, 1) == of(2, 1) != of(1, 2)


@pytest.mark.parametrize("name", ["rubric.txt", "no_such_module", "sub/none.py", "../none.txt"])
def test_a_missing_dependency_is_named(tmp_path, name):
    with pytest.raises(InputError, match="neither a file"):
        dependency_fingerprint(name, tmp_path)


def test_strategies_differ_by_code_and_settings(load):
    source = """
        class Model:
            def __init__(self, k): self.k, self._lock = k, object()
            def __call__(self): return {}
        def make(k): return lambda: k
        def plain(k): return k
    """

    def all_of(code, k):
        module = load(source.format(code))
        made = [module.Model(k), module.make([k]), functools.partial(module.plain, k), {"k": k}]
        return [strategy_fingerprint(strategy) for strategy in made]

    assert all_of(1, 1) == all_of(1, 1)
    assert not set(all_of(1, 1)) & set(all_of(1, 2))
    assert all_of(2, 1)[0] != all_of(1, 1)[0]


def test_a_user_metric_has_the_fingerprint_that_frozen_plans_of_format_1_hold(tmp_path):
    path = tmp_path / "metrics.py"
    path.write_text("def square(trials):\n    return trials.mean(trials.score**2)\n")
    assert metric_fingerprint(runpy.run_path(str(path))["square"], False, []) == "4325c37ae14c4978"


@pytest.mark.parametrize(
    "source",
    [
        "import a\ndef f(): pass\n",
        "def f(): pass\n@f\ndef g():\n    import a\nclass C: pass\n",
        'import a\nTEXT = """\ndef f(): pass\n"""\n',
    ],
)
def test_every_import_is_found_without_parsing_the_rest(tmp_path, source):
    (file := tmp_path / "module.py").write_text(source)
    found = [node for node in ast.walk(parse_imports(file)) if isinstance(node, ast.Import)]
    assert [node.names[0].name for node in found] == ["a"]
