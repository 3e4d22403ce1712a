"""Compare strategies and gate them, on a stored run, a folder of shards, tables or other tools' logs."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, get_args

from pytest_ablate.cli.show import source_arguments
from pytest_ablate.errors import InputError
from pytest_ablate.report.model import build_report
from pytest_ablate.report.write import add_report_arguments, publish, write_reports
from pytest_ablate.stats.resample import Method
from pytest_ablate.store import sources
from pytest_ablate.store.run import Run
from pytest_ablate.study.gates import NAMES, Gate, parse_gates
from pytest_ablate.study.metrics import directed_names
from pytest_ablate.study.user_metrics import visible_metrics
from pytest_ablate.verdict.comparison import Comparison
from pytest_ablate.verdict.stored import PlanOverrides, judge_stored

Names = str | Iterable[str]
_AS_DECLARED: Any = object()


def compare(
    source: Any,
    baseline: str | None = None,
    candidate: Names = (),
    *,
    gate: str | Gate | Sequence[Gate] | None = _AS_DECLARED,
    metric: str | None = None,
    control: Names = (),
    pair: Iterable[tuple[str, str]] = (),
    exclude: Mapping[str, str] | None = None,
    slice: Names = (),
    method: Method | None = None,
    scale: tuple[float, float] | None = None,
    higher_is_better: bool | Collection[str] = (),
    lower_is_better: bool | Collection[str] = (),
    study: str | None = None,
    common_cases: bool = False,
    json: str | None = None,
    md: str | None = None,
    html: str | None = None,
    **columns: str | None,
) -> list[Comparison]:
    """`ablate compare` as a function. It returns a comparison for each pair of strategies.

    Args:
        source: A path, an Arrow table, a data frame, or a list of them.
        baseline: The strategy that the others are compared with.
        candidate: The strategies to judge. The default is all the others.
        gate: A gate, its name, or a list. None reports without judging. The default is a stored run's own.
        metric: What is compared.
        control: Strategies that are compared and never gated.
        pair: `(baseline, candidate)` pairs, in place of one baseline.
        exclude: Strategies that are shown but not gated, each with the reason.
        slice: Fields to break the comparison down by.
        method: "percentile" reproduces published intervals.
        scale: `(lowest, highest)`, for scores outside 0 to 1.
        higher_is_better: The metrics on which more is better.
        lower_is_better: Those on which less is better, or True for the score.
        study: One study of a run that has several.
        common_cases: Compare on the cases that every strategy has.
        json: Where to write the JSON report.
        md: Where to write the Markdown report.
        html: Where to write the HTML report.
        columns: The command's options for reading a table or a log, such as `score=` and `case=`.
    """
    check_keywords("compare", method, columns)
    overrides = PlanOverrides(
        baseline=baseline,
        candidates=as_names(candidate),
        controls=as_names(control),
        pairs=tuple(pair),
        exclude=exclude or {},
        gates=_gates(gate),
        metric=metric,
        method=method,
        scale=scale,
        higher_is_better=directed_names(higher_is_better),
        lower_is_better=directed_names(lower_is_better),
        slices=as_names(slice),
        study=study,
        common_cases=common_cases,
    )
    caller = sys._getframe(1)
    named = [name for name in (metric, *(gate.metric for gate in overrides.gates or ())) if name]
    own = visible_metrics([caller.f_locals, caller.f_globals], named, redefinable=True)
    overrides = dataclasses.replace(overrides, user_metrics=own)
    found = read(source, overrides, columns)
    report = build_report(found, judge_stored(found, overrides))
    if json or md or html:
        write_reports(report, json=json, md=md, html=html)
    return report.comparisons


def check_keywords(function: str, method: object, columns: Mapping[str, object]) -> None:
    if unknown := sorted(columns.keys() - {*sources.OPTIONS}):
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")
    if method not in (None, *get_args(Method)):
        raise InputError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}.")


def add_override_arguments(parser: argparse.ArgumentParser) -> None:
    """What `ablate power` and `ablate rank` share with this command."""
    parser.add_argument(
        "source", nargs="+", metavar="SOURCE", help="a run, shards, a table or a log; or NAME=PATH"
    )
    parser.add_argument("--baseline", metavar="NAME", help="a stored run knows its own")
    for name, meaning in (
        ("candidate", "default: every other strategy"),
        ("control", "compared, never gated"),
    ):
        parser.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=meaning)
    parser.add_argument(
        "--pair",
        action="append",
        nargs=2,
        default=[],
        metavar=("BASELINE", "CANDIDATE"),
        help="in place of --baseline; all pairs share one correction",
    )
    parser.add_argument("--metric", metavar="NAME", help="such as f1, pass@5, p95(latency) or mean/cost")
    for direction in ("higher", "lower"):
        parser.add_argument(
            f"--{direction}-is-better",
            action="append",
            nargs="?",
            const="score",
            default=[],
            metavar="METRIC",
            help="of the score, or of this metric",
        )
    parser.add_argument("--study", metavar="NAME", help="one study of a stored run")
    parser.add_argument("--common-cases", action="store_true", help="use the cases that every strategy has")
    sources.add_source_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_override_arguments(parser)
    parser.add_argument(
        "--gate", action="append", metavar="NAME", help=f"{NAMES}. Default: the run's own, or v2"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "REASON"),
        help="shown, never gated",
    )
    parser.add_argument(
        "--slice", action="append", default=[], metavar="FIELD", help="describe each value of it"
    )
    add_scale_arguments(parser)
    add_report_arguments(parser)


def add_scale_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method", choices=get_args(Method), help="percentile reproduces published intervals"
    )
    parser.add_argument(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of scores outside 0 to 1"
    )


def run(args: argparse.Namespace) -> int:
    overrides = dataclasses.replace(
        overrides_of(args),
        gates=args.gate and parse_gates(",".join(args.gate)),
        exclude=dict(args.exclude),
        slices=args.slice,
        method=args.method,
        scale=args.scale and tuple(args.scale),
    )
    found = read(args.source, overrides, vars(args))
    report = build_report(found, judge_stored(found, overrides), source=source_arguments(args))
    publish(report, json=args.json, md=args.md, html=args.html)
    return 0 if report.passed else 1


def overrides_of(args: argparse.Namespace) -> PlanOverrides:
    return PlanOverrides(
        args.baseline,
        args.candidate,
        args.control,
        args.pair,
        metric=args.metric,
        higher_is_better=args.higher_is_better,
        lower_is_better=args.lower_is_better,
        study=args.study,
        common_cases=args.common_cases,
    )


def read(source: Any, overrides: PlanOverrides, options: Mapping[str, Any]) -> Run:
    columns = {name: options[name] for name in sources.OPTIONS if name in options}
    return sources.read_source(
        source, **columns, common_cases=overrides.common_cases, wanted=overrides.strategies
    )


def as_names(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _gates(gate: Any) -> tuple[Gate, ...] | None:
    if gate is _AS_DECLARED:
        return None
    if isinstance(gate, list | tuple):
        return tuple(each for part in gate for each in _gates(part) or ())
    if not isinstance(gate, str | Gate | None):
        raise InputError(
            f"gate must be a name, a gate such as ablate.gate_v2(), a list, or None; got {gate!r}."
        )
    return () if gate is None else parse_gates(gate) if isinstance(gate, str) else (gate,)
