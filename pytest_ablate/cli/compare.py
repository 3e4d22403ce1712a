"""Compare strategies and gate them, on a stored run, a folder of shards, tables or other tools' logs."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, get_args

from pytest_ablate.cli.show import source_arguments
from pytest_ablate.errors import InputError
from pytest_ablate.report.model import Report, build_report
from pytest_ablate.report.notebook import Comparisons
from pytest_ablate.report.write import add_report_arguments, publish, write_reports
from pytest_ablate.stats.resample import Method
from pytest_ablate.store import sources
from pytest_ablate.store.importers import arrays
from pytest_ablate.store.run import Run
from pytest_ablate.store.sheets import read_sheet
from pytest_ablate.study.gates import NAMES, Gate, parse_gates
from pytest_ablate.study.metrics import Vocabulary, check_metric, directed_names
from pytest_ablate.study.user_metrics import Metric, made_metrics, visible_metrics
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
    gold: Any = None,
    controls: Names = (),
    pairs: Iterable[tuple[str, str]] = (),
    exclude: Mapping[str, str] | None = None,
    slices: Names | Mapping[str, Any] = (),
    labels: str | PathLike[str] | Iterable[str | PathLike[str]] = (),
    method: Method | None = None,
    scale: tuple[float, float] | None = None,
    higher_is_better: bool | Collection[str] = (),
    lower_is_better: bool | Collection[str] = (),
    study: str | None = None,
    common_cases: bool = False,
    json: str | None = None,
    md: str | None = None,
    html: str | None = None,
    **options: Any,
) -> Comparisons:
    """`ablate compare` as a function. It returns a comparison for each pair of strategies.

    Args:
        source: A dict with an array of scores for each strategy, over cases or cases × seeds. Or a path, an
            Arrow table, a data frame, or a list of those.
        baseline: The strategy that the others are compared with. The default is a run's own, or the first.
        candidate: The strategies to judge. The default is all the others.
        gate: A gate, its name, or a list. None reports without judging. The default is a stored run's own.
        metric: What is compared: a metric's name, or an `ablate.Metric`.
        gold: The right answers, or the name of their column. The strategies then hold predictions.
        controls: Strategies that are compared and never gated.
        pairs: `(baseline, candidate)` pairs, in place of one baseline.
        exclude: Strategies that are shown but not gated, each with the reason.
        slices: Fields to break the comparison down by. With arrays, a dict of an array for each.
        labels: Filled sheets of `ablate label`, which correct a judge's scores.
        method: "percentile" reproduces published intervals.
        scale: `(lowest, highest)`, for scores outside 0 to 1.
        higher_is_better: The metrics on which more is better.
        lower_is_better: Those on which less is better, or True for the score.
        study: One study of a run that has several.
        common_cases: Compare on the cases that every strategy has.
        json: Where to write the JSON report.
        md: Where to write the Markdown report.
        html: Where to write the HTML report.
        options: The command's other options, such as `score=` and `group=`, which name a table's columns.
            With arrays, `group=`, `capability=`, `weight=` and `case=` are arrays too.
    """
    # The command's options are repeated for each value, so their names are singular.
    controls, pairs = options.pop("control", controls), options.pop("pair", pairs)
    slices = options.pop("slice", slices)
    check_keywords("compare", method, options)
    overrides = PlanOverrides(
        baseline=baseline,
        candidates=as_names(candidate),
        controls=as_names(controls),
        pairs=tuple(pairs),
        exclude=exclude or {},
        gates=_gates(gate),
        metric=metric,
        method=method,
        scale=scale,
        higher_is_better=directed_names(higher_is_better),
        lower_is_better=directed_names(lower_is_better),
        slices=as_names(slices),
        study=study,
        common_cases=common_cases,
        sheets=[*map(read_sheet, [labels] if isinstance(labels, str | PathLike) else labels)],
        first_is_baseline=True,
    )
    caller = sys._getframe(1)
    named = [name for name in (metric, *(gate.given_metric for gate in overrides.gates or ())) if name]
    own = visible_metrics([caller.f_locals, caller.f_globals], named, redefinable=True)
    overrides = dataclasses.replace(overrides, user_metrics=own | made_metrics(named))
    found = read(source, overrides, options, gold, slices if isinstance(slices, Mapping) else None)
    report = _report(found, overrides)
    if json or md or html:
        write_reports(report, json=json, md=md, html=html)
    return Comparisons(report)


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
    parser.add_argument(
        "--labels", action="append", default=[], metavar="SHEET", help="correct a judge by this filled sheet"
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
        sheets=[*map(read_sheet, args.labels)],
        method=args.method,
        scale=args.scale and tuple(args.scale),
    )
    found = read(args.source, overrides, vars(args))
    report = _report(found, overrides, source_arguments(args))
    publish(report, json=args.json, md=args.md, html=args.html)
    return 0 if report.passed else 1


def _report(found: Run, overrides: PlanOverrides, source: Sequence[str] = ()) -> Report:
    """A gated study that the run left out counts against it, unless one study is asked for."""
    left_out = () if overrides.study else found.manifest.left_out
    return build_report(found, judge_stored(found, overrides), source=source, left_out=left_out)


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


def read(
    source: Any,
    overrides: PlanOverrides,
    options: Mapping[str, Any],
    gold: Any = None,
    fields: Mapping[str, Any] | None = None,
) -> Run:
    """`gold` and `fields` are arrays over the cases, for a source that is arrays too."""
    columns = {name: options[name] for name in sources.OPTIONS if name in options}
    if arrays.are_arrays(source, columns.get("case")):
        described = {name: columns.pop(name, None) for name in ("case", "group", "capability", "weight")}
        described = {name: values for name, values in described.items() if values is not None}
        source = arrays.table_of(source, gold, {**(fields or {}), **described})
    else:
        columns |= {} if gold is None else {"gold": gold}
        if fields or not all(isinstance(name, str | None) for name in columns.values()):
            raise InputError(
                "Arrays of gold values, groups or slices go with a dict of arrays. "
                "For a table, name its columns."
            )
    metric = overrides.metric or "mean"
    check_metric(metric)
    spec = metric.spec if isinstance(metric, Metric) else Vocabulary().resolve(metric)
    directed = {*overrides.higher_is_better, *overrides.lower_is_better}
    return sources.read_source(
        source,
        **columns,
        common_cases=overrides.common_cases,
        wanted=overrides.strategies,
        metric=spec,
        asks_direction=spec.reads_score and directed.isdisjoint({"score", "mean", spec.name}),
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
