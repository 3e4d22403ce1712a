import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import pytest_ablate as ablate
from pytest_ablate.cli import main


@pytest.fixture
def command(capsys):
    def run(source, options=""):
        status = main(["compare", str(source), *options.split(), "--json", "-"])
        out, err = capsys.readouterr()
        return status, json.loads(out)["comparisons"] if out else None, " ".join(err.split())

    return run


def expected(data, name):
    return json.loads((data / name / "expected.json").read_text())


SQUAD, MACROKIT = "--baseline nlnet --candidate bert", "--baseline qwen2.5-7b_off --candidate qwen2.5-7b_on"


@pytest.mark.parametrize(
    ("name", "options", "delta", "interval", "within"),
    [
        ("squad2_dev", f"{SQUAD} --group article", 0.02914, (0.0132, 0.0447), 0.002),
        ("squad2_dev", f"{SQUAD} --group paragraph", 0.02914, (0.0208, 0.0375), 0.002),
        ("gsm8k", "--baseline 175b_finetuning --candidate 6b_verification", 0.04321, (0.0149, 0.0715), 0.002),
        ("macrokit", MACROKIT, 0.15, (0.040, 0.260), 0.005),
    ],
)
def test_published_results_that_pass(command, data, name, options, delta, interval, within):
    status, (found,), _ = command(data / name / "results.csv", options)
    assert (status, found["verdict"], found["delta"]) == (0, "pass", pytest.approx(delta, abs=1e-5))
    assert (found["low"], found["high"]) == pytest.approx(interval, abs=within)
    assert name != "gsm8k" or (found["wins"], found["losses"]) == (209, 152)


def test_eight_buckets_are_too_little_evidence(command, data):
    status, (found,), _ = command(data / "macrokit/results.csv", f"{MACROKIT} --group bucket")
    assert (status, found["verdict"], found["delta"]) == (1, "inconclusive", pytest.approx(0.15))
    assert found["low"] < 0 < found["high"]


def test_runs_on_different_cases(command, data):
    status, (found,), text = command(data / "arc_items/results.csv", "--baseline v1 --candidate v6")
    assert (status, found["verdict"]) == (1, "incomplete")
    assert "the cases differ: v1 lacks 62 cases" in text
    _, (found,), text = command(data / "arc_items/results.csv", "--baseline v1 --candidate v6 --common-cases")
    assert (found["cases"], found["verdict"] != "incomplete", "62 cases" in text) == (103, True, True)


@pytest.mark.parametrize("step", range(4))
def test_the_published_ledger_under_the_literal_gate(command, data, step):
    known = expected(data, "arc_ledger")
    step, overall = known["recomputed"]["steps"][step], known["published"]["overall"]
    options = (
        "--case capability --weight n_tasks --gate v2-literal --baseline {incumbent} --candidate {candidate}"
    )
    status, (found,), _ = command(data / "arc_ledger/ledger.csv", options.format(**step))
    assert (status, found["verdict"]) == ((0, "pass") if step["passes"] else (1, "fail"))
    assert (found["baseline_value"], found["candidate_value"]) == pytest.approx(
        (overall[step["incumbent"]], overall[step["candidate"]]), abs=5e-5
    )
    breaches = {c["name"]: 3 in c["rules"] for c in found["capabilities"] if c["breach"]}
    assert breaches == {breach["capability"]: breach["severe"] for breach in step["breaches"]}


def test_every_macrokit_figure(data):
    known = expected(data, "macrokit")["recomputed"]
    found = ablate.compare(data / "macrokit/results.csv", "qwen2.5-7b_off", gate=None)
    names = {
        "accuracy": "mean",
        "mi_nats": "mutual_information",
        "calls_per_task": "calls",
        "s_per_task": "latency",
    }
    for figure, metric in (names | {"mi_per_sec": "mi/second", "mi_per_call": "mi/call"}).items():
        values = {c.candidate: c[metric].candidate_value for c in found} | {
            found[0].baseline: found[0][metric].baseline_value
        }
        assert values == pytest.approx(
            {name: own[figure] for name, own in known["strategies"].items()}, abs=1e-6
        )


def test_macrokits_ratios_and_their_percentile_intervals(data):
    known = expected(data, "macrokit")["recomputed"]["on_over_off"]
    pairs = [(f"{model}_off", f"{model}_on") for model in known]
    found = ablate.compare(data / "macrokit/results.csv", pair=pairs, metric="mi/second", method="percentile")
    for c, own in zip(found, known.values(), strict=True):
        ratios = (own["mi_per_sec_ratio"], own["mi_per_call_ratio"], own["mi_ratio"])
        assert (c.ratio, c["mi/call"].ratio, c["mi"].ratio) == pytest.approx(ratios, abs=1e-4)
        assert (c.ratio_low, c.ratio_high) == pytest.approx(own["mi_per_sec_ratio_ci95"], rel=0.04)


def test_macrokits_broken_arms_are_flagged(command, data):
    text = command(data / "macrokit/results.csv", "--baseline qwen2.5-7b_off --gate none")[2]
    assert text.count("gave one answer") == 2
    assert all(f"mistral-7b_{arm} gave one answer ('no_macro')" in text for arm in ("on", "off"))


@pytest.mark.parametrize("k", [1, 5])
def test_cruxevals_pass_at_k(data, k):
    results, known = pd.read_csv(data / "cruxeval/results.csv"), expected(data, "cruxeval")["published"]
    both = pd.concat([results, results.assign(strategy="none", score=0)])
    (found,) = ablate.compare(both, "none", metric=f"pass@{k}", slice="suite")
    assert {part.value: part.candidate_value * 100 for part in found.slices} == pytest.approx(
        {suite: known[suite][f"pass_at_{k}"] for suite in ("input", "output")}
    )


@pytest.fixture
def table(tmp_path):
    def write(rows=None):
        rows = rows or [(case, name, 0, int(name != "a" or case > 9)) for case in range(30) for name in "abc"]
        path = tmp_path / "results.csv"
        path.write_text(
            "case,strategy,seed,score\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
        )
        return path

    return write


def test_python_takes_what_the_command_takes_and_gives_what_it_gives(command, table):
    path = table()
    _, printed, _ = command(path, "--baseline a --control b")
    assert [(c["candidate"], c["verdict"]) for c in printed] == [("c", "pass"), ("b", None)]
    for source in (path, str(path), pa.csv.read_csv(path), pd.read_csv(path), pl.read_csv(path)):
        assert [c.to_dict() for c in ablate.compare(source, baseline="a", control="b")] == printed
    gates = [ablate.no_regression(), "at-least:mean:1.5"]
    assert ablate.compare(path, baseline="a", candidate=["b"], gate=gates)[0].verdict == "fail"
    with pytest.raises(TypeError, match="grup"):
        ablate.compare(path, baseline="a", grup="x")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("", "Name the baseline"),
        ("--baseline aa", "no strategy 'aa'. Did you mean 'a'?"),
        ("--baseline a --candidate z", "no strategy 'z'"),
        ("--baseline a --candidate a", "with itself"),
        ("--baseline a --control b --control c", "no candidate to judge. Give results of a second"),
        ("--baseline a --pair a b", "either --pair"),
        ("--baseline a --gate v3", "no gate 'v3'"),
        ("--baseline a --metric cost", "no trial logged"),
        ("--baseline a --metric f1", "gold"),
        ("--baseline a --slice topic", "no case has a field"),
        ("--baseline a --scale 5 1", "lowest score"),
        ("--baseline a --scale 0.5 1", "between 0.5 and 1"),
        ("--baseline a --study other", "no study 'other'"),
    ],
)
def test_bad_input_exits_with_2(command, table, options, phrase):
    status, found, text = command(table(), options)
    assert (status, found) == (2, None)
    assert phrase in text


def test_strategies_that_are_not_asked_for_do_not_count(command, table):
    path = table(
        [(case, name, 0, int(name == "b")) for case in range(9) for name in "ab"] + [(99, "c", 5, "")]
    )
    assert command(path, "--baseline a --candidate b")[0] == 0
    assert command(path, "--baseline a")[0] == 1


@pytest.mark.parametrize("name", ["WER", "error_rate", "ValLoss"])
def test_a_score_that_may_be_better_lower_is_not_judged_until_it_is_said(tmp_path, name):
    rows = "".join(f"{n},old,0.15\n{n},new,0.35\n" for n in range(60))
    (table := tmp_path / "results.csv").write_text(f"case,strategy,{name}\n{rows}")
    with pytest.raises(ablate.InputError, match=f"{name}.*Pass --lower-is-better or --higher-is-better"):
        ablate.compare(table, "old", score=name)
    assert ablate.compare(table, "old", score=name, lower_is_better=True)[0].verdict == "fail"
    assert ablate.compare(table, "old", score=name, higher_is_better=True)[0].verdict == "pass"


def test_repeats_in_a_table(command, table):
    def verdict(keep, options="", seed=lambda case, name, seed: seed):
        rows = [
            (c, n, seed(c, n, s), int(n == "b"))
            for c in range(60)
            for n in "ab"
            for s in range(3)
            if keep(c, n, s)
        ]
        return command(table(rows), f"--baseline a {options}")[1][0]["verdict"]

    assert verdict(lambda *trial: trial != (4, "b", 2)) == "incomplete"
    assert verdict(lambda *trial: trial != (4, "b", 2), "--common-cases") == "pass"
    assert verdict(lambda case, name, seed: seed == 0 or case < 5) == "pass"
    assert verdict(lambda case, name, seed: seed == 0 or name == "a") == "pass"
    assert verdict(lambda *trial: True, seed=lambda case, name, seed: f"{case}{name}{seed}") == "pass"
    assert (
        verdict(lambda case, name, seed: case or name == "a", seed=lambda case, name, seed: f"{name}{seed}")
        == "incomplete"
    )


STUDY = """
study = ablate.Study("s", {{"old": 10, "new": 0}}, {options})

@study.task([{{"id": n}} for n in range(40)], capability=lambda case: case["id"] > 35)
def test_it(case, strategy):
    return case["id"] >= strategy and (case["id"] < 39 or strategy > 0)
"""


def test_a_stored_run_gives_the_sessions_comparisons(lab, command):
    lab.study(STUDY.format(options=""))
    live = lab.run().red("True fell from")
    assert command(lab.runs()[0])[:2] == (1, live.comparisons)
    assert command(lab.runs()[0], "--gate no-worse-than:0.1")[0] == 0
    assert (
        command(lab.path / ".ablate", "--baseline new --gate none")[1][0]["delta"]
        == -live.comparisons[0]["delta"]
    )


def test_a_stored_seed_that_cannot_be_repeated_counts_as_exact(lab, command):
    lab.study(STUDY.format(options="gate=None"))
    lab.run().green()
    status, (found,), text = command(lab.runs()[0], "--gate no-regression")
    assert (status, found["verdict"], "one seed" in text) == (1, "fail", True)


def test_a_gate_that_only_pytest_can_run(lab, command):
    lab.study(STUDY.format(options="gate=None") + "\n@study.gate\ndef test_mine(comparison): pass")
    lab.run().green()
    status, (found,), _ = command(lab.runs()[0])
    assert (status, found["verdict"]) == (0, "pass"), "the run holds what the gate said"
    status, (found,), text = command(lab.runs()[0], "--metric macro_mean")
    assert (status, found["verdict"], "only pytest can run" in text) == (1, "incomplete", True)
    assert command(lab.runs()[0], "--gate none")[0] == 0


def test_a_gate_on_a_column_with_one_bad_cell_names_its_line(tmp_path):
    rows = [f"{n},{name},1,{'free' if (n, name) == (3, 'b') else 0.1}" for n in range(20) for name in "ab"]
    (table := tmp_path / "costs.csv").write_text("\n".join(["case,strategy,score,cost", *rows]))
    with pytest.raises(ablate.InputError, match=r"costs\.csv.*line 9.*free"):
        ablate.compare(table, baseline="a", gate=ablate.at_most("cost", 0.2))
