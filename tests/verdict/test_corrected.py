"""People's labels correct a judge: from `ablate label`, through a spreadsheet, to the verdict."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import pytest_ablate as ablate
from benchmarks.calibration import labels
from pytest_ablate.cli import main
from pytest_ablate.stats.correction import Sample, correct
from tests.verdict.runs import Study, coins, says

PAIR = ["--baseline", "old", "--candidate", "new"]


def write_results(path, accuracy=(0.74, 0.63), fooled=0.75, size=600, seeds=1, names=("old", "new")):
    """The judge passes this share of the wrong answers of all but the first, which are long."""
    rng, rows = np.random.default_rng(0), []
    for case, seed in np.ndindex(size, seeds):
        luck = rng.random()
        for name, chance in zip(names, accuracy, strict=True):
            is_right = (luck if rng.random() < 0.8 else rng.random()) < chance
            passes = is_right or (name != names[0] and rng.random() < fooled)
            text = f"{'right' if is_right else 'wrong'} {rng.integers(10**9)}"
            rows.append({"case": case, "seed": seed, "strategy": name, "score": int(passes), "output": text})
    save(path, [row | {"question": f"What of {row['case']}?"} for row in rows])


def save(path, rows, **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def read(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def fill(path):
    rows = [row | {f"score_{s}": int("right" in row[f"output_{s}"]) for s in "ab"} for row in read(path)]
    save(path, rows)
    return rows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def labelled(count=100, **results):
    write_results("results.csv", **results)
    assert main(["label", "results.csv", *PAIR, "--count", str(count), "--out", "sheet.csv"]) == 0
    return fill("sheet.csv")


def compare(sheet="sheet.csv", **options):
    return ablate.compare("results.csv", "old", "new", labels=sheet, **options)[0]


@pytest.mark.parametrize(
    "gate", ["v2", "v2-literal", "no-regression", "no-worse-than:0.02", "at-least:mean:0.8"]
)
def test_a_worse_system_that_the_judge_likes_passes_no_gate(folder, gate):
    labelled()
    assert compare((), gate=gate).verdict == "pass"
    found = compare(gate=gate)
    assert found.verdict != "pass" and found.low < -0.11 < found.high
    assert found.delta == pytest.approx(found.candidate_value - found.baseline_value)
    assert (
        found.labels.delta > 0.12 and found.labels.baseline_agreement == 1 > found.labels.candidate_agreement
    )


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_real_gain_passes_and_the_report_says_what_the_judge_was_worth(folder, capsys, seeds):
    labelled(accuracy=(0.5, 0.75), fooled=0.1, seeds=seeds)
    assert main(["compare", "results.csv", *PAIR, "--labels", "sheet.csv", "--json", "out.json"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "corrected by the labels of 100 cases. The judge alone says" in text
    assert re.search(r"100% on old, 9\d% on new; correlation of their differences: 0\.[89]", text)
    assert json.loads((folder / "out.json").read_text())["comparisons"][0]["labels"]["cases"] == 100


def test_labels_overrule_a_judge_that_is_too_hard_on_the_candidate(folder):
    labelled(accuracy=(0.4, 0.8), fooled=0)
    rows = read("results.csv")
    save(
        "results.csv",
        [r | {"score": 0} if r["strategy"] == "new" and int(r["case"]) % 3 else r for r in rows],
    )
    assert (compare(()).verdict, compare().verdict) == ("fail", "pass")


def test_the_sheet_is_blind_and_a_larger_one_starts_with_the_same_cases(folder):
    rows = labelled()
    assert list(rows[0]) == ["key", "case", "question", "output_a", "output_b", "score_a", "score_b"]
    owner = {row["output"]: row["strategy"] for row in read("results.csv")}
    assert 35 < [owner[row["output_a"].lstrip("'")] for row in rows].count("old") < 65
    assert main(["label", "results.csv", *PAIR, "--count=150", "--out=more.csv"]) == 0
    assert [row["output_a"] for row in read("more.csv")][:100] == [row["output_a"] for row in rows]
    assert main(["label", "results.csv", *PAIR, "--out=sheet.csv"]) == 2  # it would lose the labels


def test_the_sheet_reads_back_however_it_was_saved(folder):
    rows = labelled()
    expected = compare().to_dict()
    words = [{k.upper().replace("_", " "): {0: "no", 1: "Yes"}.get(v, v) for k, v in r.items()} for r in rows]
    save("words.csv", sorted(words, key=lambda row: row["CASE"]))
    save("german.csv", [r | {"score_a": f"{r['score_a']},0", "remark": "ok"} for r in rows], delimiter=";")
    (folder / "wide.csv").write_text((folder / "sheet.csv").read_text() + ",,,,,,\n", encoding="utf-8-sig")
    book = openpyxl.Workbook()
    for row in (["Labels, March"], [], list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(row)
    book.save("book.xlsx")
    for name in ("words.csv", "german.csv", "wide.csv", "book.xlsx"):
        assert compare(name).to_dict() == expected


def test_every_output_opens_as_text(folder):
    outputs = [
        "=1+1",
        "+A1",
        "-2",
        "@SUM(A1)",
        "007",
        "1/2",
        "May 5",
        "TRUE",
        " =1",
        "a;=1+1",
        "long " * 8_000,
    ]
    rows = [{"case": n, "score": n % 2, "output": outputs[n % 11]} for n in range(33)]
    save("results.csv", [row | {"strategy": name} for name in ("old", "new") for row in rows])
    for name in ("sheet.csv", "sheet.xlsx"):
        assert main(["label", "results.csv", *PAIR, "--out", name]) == 0
    in_csv = {row["output_a"] + row["output_a (part 2)"].lstrip("'") for row in read("sheet.csv")}
    assert in_csv == {*(f"'{text}" for text in outputs[:9]), "a;'=1+1", outputs[-1]}
    header, *cells = openpyxl.load_workbook("sheet.xlsx").active.rows
    place = [cell.value for cell in header].index("output_a")
    assert {row[place].data_type for row in cells} == {"s"}
    assert {row[place].value + (row[place + 1].value or "") for row in cells} == set(outputs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "has 99 rows, and was written with 100"),
        (lambda rows: [*rows[1:], rows[1]], "key stands twice"),
        (lambda rows: [*rows, rows[0] | {"key": "mine"}], r"sheet.csv, \w+ 102: 'mine' is no key"),
        (lambda rows: [rows[0] | {"score_b": ""}, *rows[1:]], r"sheet.csv, \w+ 2: a score is empty"),
        (lambda rows: [rows[0] | {"score_b": 4}, *rows[1:]], "the score 4 is not on the judge's scale"),
        (
            lambda rows: [r | {"key": r["key"].replace("-100-", "-50-")} for r in rows[50:]],
            "other outputs or cases",
        ),
        (lambda rows: [{"case": 1, "score_a": 1, "score_b": 0}], "has no column 'key'"),
    ],
)
def test_a_sheet_of_the_users_choosing_is_refused(folder, change, message):
    save("sheet.csv", change(labelled()))
    with pytest.raises(ablate.InputError, match=message):
        compare()


def test_labels_are_refused_for_other_outputs_strategies_or_metrics(folder):
    first = labelled()[0]["output_a"].lstrip("'")
    with pytest.raises(ablate.InputError, match="another baseline and candidate"):
        ablate.compare("results.csv", "new", "old", labels="sheet.csv")
    with pytest.raises(ablate.InputError, match="labels correct the mean score"):
        compare(metric="pass@1")
    (folder / "results.csv").write_text((folder / "results.csv").read_text().replace(first, "other"))
    with pytest.raises(ablate.InputError, match="for other outputs or cases, as in 1 of 100 rows"):
        compare()


def test_a_candidate_without_labels_cannot_pass_beside_one_that_has_them(folder):
    labelled(accuracy=(0.7, 0.6, 0.6), names=("old", "new", "third"))
    _, third = ablate.compare("results.csv", labels="sheet.csv")
    assert third.verdict == "inconclusive" and says(third.reasons, "third has only the judge's word")


@pytest.mark.parametrize(("kind", "how"), [("task", ()), ("pairwise", ("-n", "2"))])
def test_a_session_is_corrected_and_its_stored_run_stays_so(lab, kind, how):
    lab.study(f"""
        answers = {{"old": lambda n: f"{{'right' if n % 4 else 'wrong'}} {{n}}"}}
        answers["new"] = lambda n: f"{{'right' if n % 2 else 'wrong'}} {{n}}, {{outside('end', 'in full')}}"
        study = ablate.Study("s", answers, max_seeds=1)

        def task(case, strategy):
            said = strategy(case["id"])
            return ablate.Result("right" in said or len(said) > 12, output=said)

        def pairwise(case, baseline, candidate):
            both = {{"baseline": baseline(case["id"]), "candidate": candidate(case["id"])}}
            return ablate.Result(0.9, output=both)

        test_it = study.{kind}([{{"id": n}} for n in range(200)])({kind})
    """)
    lab.run(*how).green()
    lab.ablate("label", ".ablate", "--out=sheet.csv").green("Wrote 100 cases")
    fill(lab.path / "sheet.csv")
    corrected = lab.run("--ablate-labels=sheet.csv", *how).red("the score is worse", "The judge alone says")
    assert corrected.verdicts == ["fail"]
    lab.ablate("compare", ".ablate").red("the score is worse")
    assert lab.outside(end="longer").run("--ablate-labels=sheet.csv").red("other outputs").verdicts == [
        "incomplete"
    ]


def test_a_resumed_session_keeps_its_labels(lab):
    lab.study("""
        study = ablate.Study("s", {"old": 4, "new": 2}, max_seeds=1)

        @study.task([{"id": n} for n in range(200)])
        def test_it(case, strategy):
            if case["id"] == 7 and outside("down"):
                raise OSError("down")
            said = f"{'right' if case['id'] % strategy else 'wrong'} {case['id']}"
            return ablate.Result("right" in said or strategy == 2, output=said)
    """)
    lab.run().green()
    lab.ablate("label", ".ablate", "--out=sheet.csv").green()
    fill(lab.path / "sheet.csv")
    assert lab.outside(down=1).run("--ablate-labels=sheet.csv").verdicts == ["incomplete"]
    assert lab.outside().run("--ablate-resume").red("398 trials kept", "the score is worse").verdicts == [
        "fail"
    ]


def test_labels_passed_to_the_judge_stop_a_gain_that_is_its_bias():
    old, new = coins(300, chance=0.74), coins(300, chance=0.63, seed=1)
    judged = np.maximum(new, coins(300, chance=0.75, seed=2))
    known = np.where(np.arange(300) < 60, 1.0, np.nan)
    study = Study({"old": old, "new": judged})
    assert study.compare().verdict == "pass"
    found = study.fill("judge_leniency", old=0 * known, new=(judged - new) * known).compare()
    assert found.verdict == "inconclusive" and says(found.reasons, "the judge favours new", "ablate label")
    even = (judged - new) * known
    assert study.fill("judge_leniency", old=even[::-1], new=even).compare().verdict == "pass"


def test_a_nearly_perfect_judge_is_not_taken_for_a_perfect_one():
    """It errs on 2% of cases, always for the candidate, and most samples of 30 hold none of them."""
    rng, promoted = np.random.default_rng(0), 0
    for _ in range(300):
        real = rng.choice([-1.0, 0, 1], 5_000, p=[0.03, 0.94, 0.03])
        judged = np.where(rng.random(5_000) < 0.02, 1.0, real)
        sample = Sample(np.arange(30), judged[:30], real[:30])
        promoted += correct(judged, np.ones(5_000), np.arange(5_000), sample).lower(0.025) > 0
    assert promoted <= 8


def test_few_uneven_groups_keep_the_error_rate():
    corrected, by_the_judge = labels.promoted(labels.JUDGES["10 uneven groups, of 400 down to 40"], 1_000)
    assert corrected < 0.045 < 0.2 < by_the_judge


def test_the_corrected_interval_covers_the_experts_difference_for_each_real_judge(data):
    ratings = labels.read_ratings(data / "summeval/ratings.csv")
    experts = ratings.pop("experts")
    for judge in ratings.values():
        corrected, by_the_judge, _ = labels.coverage(experts, judge, 300)
        assert by_the_judge < 0.8 < 0.92 < corrected


def test_pass_and_fail_are_refused_where_they_are_not_the_ends_of_the_scale(folder):
    rows = labelled()
    with pytest.raises(ablate.InputError, match="from 0, the worst, to 10, the best"):
        compare(scale=(0, 10))
    save("sheet.csv", [row | {"score_a": ["fail", "pass"][row["score_a"]]} for row in rows])
    with pytest.raises(ablate.InputError, match="from 1, the worst, to 0, the best"):
        compare(lower_is_better=True)
