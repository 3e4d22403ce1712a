"""Rank strategies, with the ranks that each could have, from a stored run, tables or other tools' logs."""

from __future__ import annotations

import argparse
import dataclasses
import shutil
import sys
from collections.abc import Collection
from typing import Any

from pytest_ablate.cli import compare
from pytest_ablate.cli.compare import Names
from pytest_ablate.report import data, terminal
from pytest_ablate.report.model import StudyReport
from pytest_ablate.report.notebook import Ranking
from pytest_ablate.report.write import has_colour, write_text
from pytest_ablate.stats.resample import Method
from pytest_ablate.study.metrics import directed_names
from pytest_ablate.study.user_metrics import made_metrics, visible_metrics
from pytest_ablate.verdict.stored import PlanOverrides, rank_stored


def rank(
    source: Any,
    candidate: Names = (),
    *,
    cost: str | None = None,
    metric: str | None = None,
    gold: Any = None,
    method: Method | None = None,
    scale: tuple[float, float] | None = None,
    higher_is_better: bool | Collection[str] = (),
    lower_is_better: bool | Collection[str] = (),
    study: str | None = None,
    common_cases: bool = False,
    json: str | None = None,
    **options: Any,
) -> Ranking:
    """`ablate rank` as a function. It returns each strategy's place, best first.

    Args:
        source: A dict with an array of scores for each strategy, over cases or cases × seeds. Or a path, an
            Arrow table, a data frame, or a list of those.
        candidate: The strategies to rank. The default is all of them.
        cost: The metric that the frontier weighs against the score. The default is `cost`, if there is one.
        metric: What is ranked: a metric's name, or an `ablate.Metric`.
        gold: The right answers. The arrays then hold predictions.
        method: "percentile" reproduces published intervals.
        scale: `(lowest, highest)`, for scores outside 0 to 1.
        higher_is_better: The metrics on which more is better.
        lower_is_better: Those on which less is better, or True for the score.
        study: One study of a run that has several.
        common_cases: Rank on the cases that every strategy has.
        json: Where to write the ranking as JSON.
        options: As for `compare`.
    """
    compare.check_keywords("rank", method, options)
    caller = sys._getframe(1)
    named = [name for name in (metric, cost) if name]
    overrides = PlanOverrides(
        candidates=compare.as_names(candidate),
        metric=metric,
        method=method,
        scale=scale,
        higher_is_better=directed_names(higher_is_better),
        lower_is_better=directed_names(lower_is_better),
        user_metrics=visible_metrics([caller.f_locals, caller.f_globals], named, redefinable=True)
        | made_metrics(named),
        study=study,
        common_cases=common_cases,
    )
    found = compare.read(source, overrides, options, gold)
    result = rank_stored(found, overrides, cost)
    if json:
        write_text(json, data.render_ranking(result))
    return Ranking(StudyReport(result, found.manifest.state(result.plan.name)), cost)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    compare.add_override_arguments(parser)
    compare.add_scale_arguments(parser)
    parser.add_argument("--cost", metavar="METRIC", help="what the frontier weighs; default: cost")
    parser.add_argument("--json", metavar="PATH", help='write the ranking as JSON; "-" is standard output')


def run(args: argparse.Namespace) -> int:
    overrides = dataclasses.replace(
        compare.overrides_of(args), method=args.method, scale=args.scale and tuple(args.scale)
    )
    found = compare.read(args.source, overrides, vars(args))
    result = rank_stored(found, overrides, args.cost)
    if args.json:
        write_text(args.json, data.render_ranking(result))
    stream = sys.stderr if args.json == "-" else sys.stdout
    study = StudyReport(result, found.manifest.state(result.plan.name))
    width = shutil.get_terminal_size().columns
    print(terminal.render_ranking(study, args.cost, width=width, colour=has_colour(stream)), file=stream)
    return 0
