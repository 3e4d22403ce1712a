import pytest

STUDY = """
study = ablate.Study("s", {"a": 0.25, "b": 0.75})

@study.task([{"id": i} for i in range(12)])
async def test_single(strategy):
    await asyncio.sleep(0)
    return strategy

@%s
@study.task([{"id": i} for i in range(12)], concurrency=4)
async def test_marked(strategy):
    return strategy

@study.task([{"id": i} for i in range(300)])
def test_packed(strategy):
    return strategy

@pytest.mark.asyncio
async def test_plain():
    await asyncio.sleep(0)
"""


@pytest.mark.parametrize(
    ("mark", "arguments"),
    [
        ("asyncio", ["--asyncio-mode=auto", "--cov=.", "--timeout=60", "--reruns=2"]),
        ("asyncio", ["--asyncio-mode=strict", "--cov=.", "--timeout=60", "--reruns=2", "-n2"]),
        ("anyio", []),
    ],
)
def test_with_every_plugin_loaded(lab, mark, arguments):
    lab.study(STUDY % f"pytest.mark.{mark}")
    outcome = lab.run(*arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="").green(
        "randomly", "anyio", "timeout", "cov"
    )
    assert [(c["verdict"], c["cases"], c["delta"]) for c in outcome.comparisons] == [("pass", 324, 0.5)]


def test_pytest_timeout_counts_for_each_trial_of_a_pack(lab):
    """A limit meant for one test must not fail a pack for holding many."""
    lab.study("""
        study = ablate.Study("s", {"a": 0.25, "b": 0.75}, seeds=251)

        @study.task([{"id": 0}])
        def test_it(strategy):
            time.sleep(0.004)
            return strategy
    """)
    lab.run("-p", "timeout", "--timeout=1", "--ablate-gate=none").green()


def test_a_trial_that_pytest_timeout_stops_is_an_error_and_no_score(lab):
    lab.study("""
        study = ablate.Study("s", {"a": 30, "b": 0}, gate=None)

        @study.task
        def test_it(strategy):
            time.sleep(strategy)
            assert True
    """)
    assert lab.run("-p", "timeout", "--timeout=0.3").red("Timeout").verdicts == ["incomplete"]
