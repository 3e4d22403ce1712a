import csv
from collections import Counter
from pathlib import Path

from eval_suites.capabilities.scoring import TASKS

ROOT = Path(__file__).parents[2]
SUITE = ROOT / "eval_suites" / "capabilities"
README = (SUITE / "README.md").read_text().replace("−", "-")


def run(lab, *arguments, **env):
    return lab.run(SUITE, f"--ablate-dir={lab.path}/.ablate", "-p", "no:cacheprovider", *arguments, **env)


def test_has_fourteen_capabilities_of_ten_tasks():
    counts = Counter(case["capability"] for case in csv.DictReader(TASKS.read_text().splitlines()))
    assert list(counts.values()) == [10] * 14


def test_passes_its_own_audit_and_gives_the_figures_of_its_readme(lab):
    outcome = run(lab, "-rp").green('an empty answer 0%, "Yes" 0%, the echoed prompt 0%, keyword soup 0%')
    assert sum("audit" in line for line in outcome.text.splitlines() if line.startswith("PASSED")) == 8
    assert len(outcome.comparisons) == 3
    for comparison in outcome.comparisons:
        (row,) = [line for line in README.splitlines() if f"| `{comparison['candidate'][3:]}` |" in line]
        assert f"| {-100 * comparison['delta']:+.1f}pp |" in row


def test_the_full_retriever_is_promoted_over_the_plain_one_by_gate_v2(lab):
    ledger = f"ablate_ledger={lab.path}/ablate-ledger"
    release = ["--ablate-study", "retriever-release", "--ablate-promote", "-o", ledger]
    run(lab, *release, "--ablate-reason", "first release", RETRIEVER="plain").green()
    (comparison,) = run(lab, *release, RETRIEVER="full").green("full is promoted").comparisons
    assert comparison["verdict"] == "pass"
    assert f"from {comparison['baseline_value']:.1%} to {comparison['candidate_value']:.1%}" in README
    lab.ablate("ledger", "verify").green()
