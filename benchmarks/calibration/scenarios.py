"""The tables of the benchmark: which studies, and which figures of each.

A † marks a kind of study that was added after the constants were chosen.
"""

from dataclasses import dataclass, replace

from benchmarks.calibration.world import Scenario


@dataclass(frozen=True)
class Table:
    title: str
    columns: dict[str, str]
    """A heading, and the figure of `simulate` under it."""
    rows: dict[str, Scenario]
    most: float | None = None
    """What the first column promises not to exceed."""
    studies: int = 1000


GROUPED = Scenario(size=8, group_effects=True)
SUITE = Scenario(groups=140, capabilities=14, seeds=3)
LARGE = Scenario(groups=2400, deterministic=True, early_stop=True)
NOISY_RUNS = Scenario(groups=300, seeds=3)
KEPT = replace(SUITE, gate="no-regression")
STORED = replace(KEPT, stored_seeds=0)
MARGIN = Scenario(gate="no-worse-than:0.03", gain=-0.03)
RARE = Scenario(graded=True, size=20, rare_loss=0.1)
SMALL = Scenario(gate="no-regression")
RACE = Scenario(gate="best", groups=500, candidates=8, races=True)
_PEERS = {"rows": "rows pass", "groups, percentile": "groups pass"}

TABLES = (
    Table(
        "`gate_v2()` promotes an equal system",
        {"ours": "pass", **_PEERS, "literal v2": "literal pass"},
        {
            "6 groups, graded": replace(GROUPED, groups=6, graded=True),
            "10 groups": replace(GROUPED, groups=10),
            "10 skewed groups, graded": replace(GROUPED, groups=10, skewed=True, graded=True),
            "30 skewed groups, 3 seeds": replace(GROUPED, groups=30, skewed=True, seeds=3),
            "30 groups of 50, graded, 3 seeds": replace(GROUPED, groups=30, size=50, graded=True, seeds=3),
            "200 skewed groups, shared noise": replace(GROUPED, groups=200, skewed=True, shared_noise=True),
            "1,000 single cases": Scenario(groups=1000),
            "50 groups, 3 candidates, graded": replace(GROUPED, groups=50, candidates=3, graded=True),
            "50 skewed groups, 8 candidates": replace(
                GROUPED, groups=50, skewed=True, candidates=8, max_seeds=1
            ),
            "14 × 10 cases, top-up from 3 seeds": SUITE,
            "14 × 10 cases, top-up from 1 seed": replace(SUITE, seeds=1),
            "14 × 10 cases, graded": replace(SUITE, graded=True),
            "20 × 2 cases, top-up from 1 seed": replace(SUITE, groups=40, capabilities=20, seeds=1),
            "14 × 10 cases, noisy incumbent": replace(STORED, gate="v2"),
            "200 single cases, graded, noisy incumbent": Scenario(groups=200, graded=True, stored_seeds=0),
            "built for each seed, run noise of 4 points": replace(NOISY_RUNS, run_noise=0.04, per_seed=True),
            "F1, 100 cases": Scenario(groups=100, metric="f1", max_seeds=1),
            "AUC, 100 cases": Scenario(groups=100, metric="auc", graded=True),
            "mutual information, 100 cases": Scenario(groups=100, metric="mutual_information", max_seeds=1),
            "early stop, 250 groups": replace(GROUPED, groups=250, early_stop=True),
            "early stop, 250 groups, 8 candidates, graded": Scenario(
                groups=250, graded=True, candidates=8, early_stop=True
            ),
            "all at once: 120 skewed groups, shared noise, 4 capabilities, 3 candidates, 3 seeds, "
            "top-up, early stop": replace(
                GROUPED,
                groups=120,
                skewed=True,
                shared_noise=True,
                capabilities=4,
                candidates=3,
                seeds=3,
                early_stop=True,
            ),
        },
        most=0.03,
    ),
    Table(
        "`no_regression()` fails an unchanged system",
        {
            "ours": "fail",
            "rows": "rows fail",
            "groups, percentile": "groups fail",
            "literal rules 2 and 3": "literal breach",
            "trials / planned": "trials",
        },
        {
            "14 × 10 cases, 3 seeds, no top-up": replace(KEPT, max_seeds=3),
            "14 × 10 cases, top-up from 3": KEPT,
            "14 × 10 cases, top-up from 1 (the defaults)": replace(KEPT, seeds=1),
            "14 × 10 cases, graded": replace(KEPT, graded=True),
            "20 × 2 cases, top-up from 1": replace(KEPT, groups=40, capabilities=20, seeds=1),
            "one capability of 200 cases, top-up from 1": Scenario(gate="no-regression", groups=200),
            "5 × 6 skewed groups, shared noise": replace(
                KEPT, groups=30, size=8, skewed=True, capabilities=5, shared_noise=True
            ),
            "14 × 10 cases, 12 of them without noise †": replace(KEPT, seeds=1, steady=12),
            "6 × 40 cases, 2 seeds †": replace(KEPT, groups=240, capabilities=6, seeds=2),
            "noisy incumbent, from 3 seeds": STORED,
            "noisy incumbent, from 1 seed": replace(STORED, seeds=1),
            "noisy incumbent, graded": replace(STORED, graded=True),
            "stored run of 3 seeds as the incumbent": replace(STORED, stored_seeds=3),
            "stored run of 1 seed as the incumbent": replace(STORED, stored_seeds=1, seeds=1),
            "noisy incumbent, from 1 seed, best of 5 promotions": replace(STORED, seeds=1, promotions=5),
            "noisy incumbent, from 1 seed, best of 30 promotions": replace(STORED, seeds=1, promotions=30),
            "noisy incumbent, from 3 seeds, best of 30 promotions": replace(STORED, promotions=30),
            "noisy incumbent, graded, best of 30 promotions": replace(STORED, graded=True, promotions=30),
        },
        most=0.05,
    ),
    Table(
        "`no_worse_than(0.03)` passes a loss of 0.03",
        {"ours": "pass", **_PEERS},
        {
            "30 cases, and the losses are the only difference": replace(MARGIN, groups=30, breaks=0.03),
            "125 cases, likewise": replace(MARGIN, groups=125, breaks=0.03),
            "250 cases, likewise": replace(MARGIN, groups=250, breaks=0.03),
            "1,000 cases, likewise": replace(MARGIN, groups=1000, breaks=0.03),
            "200 skewed groups that break whole": replace(
                MARGIN, groups=200, size=8, skewed=True, breaks=0.03
            ),
            "250 noisy cases": replace(MARGIN, groups=250),
            "30 skewed groups, graded": replace(MARGIN, groups=30, size=50, skewed=True, graded=True),
            "250 groups, graded, 3 seeds": replace(
                MARGIN, groups=250, size=8, graded=True, seeds=3, group_effects=True
            ),
        },
        most=0.03,
    ),
    Table(
        "`gate_v2()` promotes a real gain",
        {"ours": "pass", "trials / planned": "trials"},
        {
            "14 × 10 cases, +10 points, 3 seeds, no top-up": replace(SUITE, gain=0.1, max_seeds=3),
            "14 × 10 cases, +10 points, top-up from 3": replace(SUITE, gain=0.1),
            "14 × 10 cases, +10 points, top-up from 1": replace(SUITE, gain=0.1, seeds=1),
            "14 × 10 cases, +10 points, graded": replace(SUITE, gain=0.1, graded=True),
            "14 × 10 cases, +10 points, noisy incumbent": replace(STORED, gate="v2", gain=0.1),
        },
    ),
    Table(
        "`no_regression()` catches a drop in one of 14 capabilities of 10 cases",
        {"ours": "fail", "trials / planned": "trials"},
        {
            f"−{drop}, {name}": replace(scenario, drop=drop)
            for drop in (0.15, 0.25)
            for name, scenario in {
                "3 seeds, no top-up": replace(KEPT, max_seeds=3),
                "top-up from 3": KEPT,
                "top-up from 1": replace(KEPT, seeds=1),
                "graded": replace(KEPT, graded=True),
                "noisy incumbent": STORED,
                "noisy incumbent, from 1 seed": replace(STORED, seeds=1),
                "12 capabilities without noise †": replace(KEPT, seeds=1, steady=12),
            }.items()
        },
        studies=500,
    ),
    Table(
        "`no_regression()` catches a drop that came in five steps, in one of 14 capabilities of 10 cases",
        {"ours": "fail", "trials / planned": "trials"},
        {
            "−0.25, noisy incumbent": replace(STORED, drop=0.25, promotions=5),
            "−0.15, graded": replace(STORED, drop=0.15, graded=True, promotions=5),
            "−0.05, noisy incumbent: the last step alone": replace(STORED, drop=0.05),
        },
        studies=500,
    ),
    Table(
        "Stopping early on 2,400 cases, 30% of which differ",
        {"promoted": "pass", "trials / planned": "trials"},
        {
            **{f"{gain * 100:+.0f} points": replace(LARGE, gain=gain) for gain in (0, 0.02, 0.05, 0.1, -0.1)},
            **{
                f"{gain * 100:+.0f} points, no early stop": replace(LARGE, gain=gain, early_stop=False)
                for gain in (0.02, 0.05)
            },
        },
        studies=400,
    ),
    Table(
        "`gate_v2()` promotes an equal system that has rare large losses",
        {"ours": "pass", "the interval alone": "beyond chance", **_PEERS},
        {
            **{
                f"a tenth of {n} groups lose 40 points": replace(RARE, groups=n)
                for n in (10, 20, 29, 30, 35, 50, 200)
            },
            **{
                f"a tenth of {n} skewed groups lose 40 points": replace(RARE, groups=n, skewed=True)
                for n in (15, 40, 120)
            },
            "a tenth of 70 skewed groups lose 30 points, pass or fail †": replace(
                RARE, groups=70, skewed=True, graded=False, size=60, loss=0.3
            ),
            "a tenth of 300 skewed groups lose 50 points †": replace(
                RARE, groups=300, skewed=True, size=6, loss=0.5
            ),
            "a tenth of 40 groups lose 20 points †": replace(RARE, groups=40, loss=0.2),
            "a tenth of 40 groups lose 40 points, pass or fail †": replace(
                RARE, groups=40, graded=False, size=60
            ),
            "a tenth of 60 groups lose 40 points, 4 candidates †": replace(RARE, groups=60, candidates=4),
        },
        most=0.05,
    ),
    Table(
        "`gate_v2()` promotes an equal system whose seeds shift whole runs",
        {"ours": "pass", "the interval alone": "beyond chance", **_PEERS, "trials / planned": "trials"},
        {
            **{
                f"run noise of {noise * 100:.0f} points, {seeds} seed{'s' * (seeds > 1)}": replace(
                    NOISY_RUNS, run_noise=noise, seeds=seeds
                )
                for noise, seeds in ((0.04, 1), (0.1, 1), (0.04, 3), (0.1, 3), (0.04, 6))
            },
            "2 points, graded, 2 seeds †": replace(NOISY_RUNS, run_noise=0.02, graded=True, seeds=2),
            "4 points, 60 skewed groups, 1 seed †": replace(GROUPED, groups=60, skewed=True, run_noise=0.04),
            "4 points, 4 candidates, 1 seed †": replace(NOISY_RUNS, run_noise=0.04, seeds=1, candidates=4),
            "4 points, noisy incumbent, 1 seed †": replace(SUITE, run_noise=0.04, seeds=1, stored_seeds=0),
            "4 points, early stop, 1 seed †": Scenario(groups=1000, run_noise=0.04, early_stop=True),
        },
        most=0.045,
    ),
    Table(
        "`no_regression()` passes an overall loss of 0.15",
        {"ours": "pass", "trials / planned": "trials"},
        {
            **{f"{n} cases": replace(SMALL, groups=n, gain=-0.15) for n in (10, 20, 30)},
            "16 cases in 4 capabilities †": replace(SMALL, groups=16, capabilities=4, gain=-0.15),
            "6 groups of 4, shared noise †": replace(SMALL, groups=6, size=4, shared_noise=True, gain=-0.15),
            "20 cases, noisy incumbent": replace(SMALL, groups=20, stored_seeds=0, gain=-0.15),
        },
        most=0.07,
    ),
    Table(
        "`no_regression()` on a small, unchanged suite",
        {"fails": "fail", "fails or is inconclusive": "red", "trials / planned": "trials"},
        {f"{n} cases": replace(SMALL, groups=n) for n in (10, 20, 30)},
        most=0.05,
    ),
    Table(
        "What the checks on a gain cost in power",
        {"promoted": "pass", "the interval alone": "beyond chance", "trials / planned": "trials"},
        {
            **{
                f"+{gain * 100:.0f} points, {n} groups of 20, graded": replace(
                    RARE, rare_loss=0, groups=n, gain=gain
                )
                for n, gain in ((10, 0.1), (10, 0.2), (20, 0.05), (20, 0.1))
            },
            "+5 points, 40 cases, graded": Scenario(groups=40, graded=True, gain=0.05),
            "+8 points, 50 skewed groups": replace(GROUPED, groups=50, skewed=True, gain=0.08),
            "+4 points, though a tenth of 50 groups lose 40": replace(RARE, groups=50, gain=0.04),
            "+5 points, 300 cases, 3 seeds": replace(NOISY_RUNS, gain=0.05),
            "the same, and the task reads the seed": replace(NOISY_RUNS, gain=0.05, uses_seed=True),
            "+10 points, 300 cases, 1 seed, the task reads it": replace(
                NOISY_RUNS, gain=0.1, uses_seed=True, seeds=1
            ),
        },
        studies=500,
    ),
    Table(
        "With shared calls, a gate is wrong about an equal system",
        {"wrong": "finds a change", "trials / planned": "trials"},
        {
            "`gate_v2()`, 300 cases, 9 in 10 shared †": Scenario(groups=300, shared=0.9),
            "`gate_v2()`, 60 skewed groups, half shared, 3 candidates †": replace(
                GROUPED, groups=60, skewed=True, shared=0.5, candidates=3
            ),
            "`no_regression()`, 14 × 10 cases, 13 capabilities shared †": replace(
                KEPT, seeds=1, shared=13 / 14
            ),
            "`no_regression()`, 14 × 10 cases, 7 capabilities shared †": replace(KEPT, seeds=1, shared=0.5),
        },
        most=0.03,
    ),
    Table(
        "What shared calls add in power",
        {"right": "finds a change", "trials / planned": "trials"},
        {
            f"{name}, {'shared' if shared else 'not shared'}": replace(
                scenario, shared=share if shared else 0
            )
            for name, scenario, share in (
                (
                    "`gate_v2()`, +20 points on a fifth of 300 cases",
                    Scenario(groups=300, gain=0.2, changed=0.2),
                    0.8,
                ),
                (
                    "`no_regression()`, −0.25 in one of 14 × 10 cases",
                    replace(KEPT, seeds=1, drop=0.25),
                    13 / 14,
                ),
            )
            for shared in (False, True)
        },
        studies=500,
    ),
    Table(
        "`best()` names a winner among equals",
        {"ours": "pass", "trials / planned": "trials"},
        {
            "8 candidates, 500 cases": RACE,
            "24 candidates, 300 cases, graded": replace(RACE, candidates=24, groups=300, graded=True),
            "one candidate, 1,000 cases †": replace(RACE, candidates=1, groups=1000),
            "5 candidates, 120 skewed groups, 4 capabilities, run noise †": replace(
                RACE, candidates=5, groups=120, size=8, skewed=True, capabilities=4, run_noise=0.04
            ),
        },
        most=0.03,
    ),
    Table(
        "`best()` finds a winner, on 1,000 cases",
        {"a winner": "pass", "the truly best": "first passes", "trials / planned": "trials"},
        {
            f"{name}{'' if races else ', no race'}": replace(RACE, groups=1000, races=races, **truth)
            for name, truth in {
                "12 candidates, from +8 points to −12": {"candidates": 12, "gain": 0.08, "spread": 0.2},
                "8 close candidates, from +8 points to +5": {"gain": 0.08, "spread": 0.03},
            }.items()
            for races in (True, False)
        },
        studies=300,
    ),
    Table(
        "`gate_v2()` promotes an equal system whose losses are rarer still",
        {"ours": "pass", "the interval alone": "beyond chance"},
        {
            f"one in 25 of {n} groups loses 40 points": replace(RARE, groups=n, rare_loss=0.04)
            for n in (30, 50, 200)
        },
    ),
    Table(
        "`no_regression()` fails an unchanged system under run noise",
        {"ours": "fail", "rows": "rows fail", "groups, percentile": "groups fail"},
        {
            f"14 × 10 cases, run noise of 4 points, {seeds} seeds": replace(KEPT, run_noise=0.04, seeds=seeds)
            for seeds in (3, 6)
        },
    ),
)
