"""What `ablate.compare` and `ablate.rank` return: lists that show as a table, and give a frame and a plot."""

from __future__ import annotations

import html
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from pytest_ablate.errors import InputError
from pytest_ablate.report import summary, tables
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.report.svg import Interval, interval_plot
from pytest_ablate.report.tables import Table
from pytest_ablate.report.write import write_text
from pytest_ablate.text import visible
from pytest_ablate.verdict.comparison import Comparison
from pytest_ablate.verdict.result import Rank

_Row = TypeVar("_Row", Comparison, Rank)


class _Shown(list[_Row]):
    """A plain list of results, with more ways to look at it."""

    def to_frame(self) -> Any:
        """A pandas data frame, with a row for each result and a column for each of its plain figures."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_frame() needs pandas: pip install pandas.") from None
        plain = str | int | float | None
        rows = [{name: v for name, v in vars(row).items() if isinstance(v, plain)} for row in self]
        return pandas.DataFrame(rows).dropna(axis="columns", how="all")

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Write the plot of the intervals as an SVG file.

        Args:
            path: A file name that ends in `.svg`.
        """
        if not os.fspath(path).lower().endswith(".svg"):
            raise InputError(f"The plot is SVG, so its file name ends in .svg, unlike {os.fspath(path)!r}.")
        write_text(os.fspath(path), self._plot())

    def _plot(self) -> str:
        raise NotImplementedError


class Comparisons(_Shown[Comparison]):
    """A `Comparison` for each pair of strategies."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.comparisons)
        self._report = report

    def _plot(self) -> str:
        studies = self._report.studies
        if len({study.result.plan.metric for study in studies}) > 1:
            raise InputError("These studies have different metrics. Name the one to plot with study=.")
        rows = [
            Interval(
                summary.pair_name(c) + (f" ({c.study})" if len(studies) > 1 else ""), c.delta, c.low, c.high
            )
            for c in self
        ]
        title = f"difference in {tables.metric_name(studies[0])}, with its 95% interval"
        return interval_plot(rows, studies[0].unit, title, are_differences=True)

    def _repr_html_(self) -> str:
        parts = []
        for study in self._report.studies:
            reasons = (
                f"{e.title}: {why}" for e in summary.explanations(self._report, study) for why in e.reasons
            )
            lines = [*study.result.incomplete, *reasons, *summary.warnings(study), *summary.notes(study)]
            parts.append(_section(study, tables.scores(study), lines))
        is_drawn = len(self._report.studies) == 1 and any(math.isfinite(c.delta) for c in self)
        return _unmarked("".join(parts) + (self._plot() if is_drawn else ""))


class Ranking(_Shown[Rank]):
    """A `Rank` for each strategy, best first."""

    def __init__(self, study: StudyReport, cost: str | None) -> None:
        super().__init__(study.result.ranking)
        self._study, self._table = study, tables.ranking(study, cost)

    def _plot(self) -> str:
        rows = [Interval(each.strategy, each.value, each.low, each.high) for each in self]
        title = f"{tables.metric_name(self._study)}, with its 95% interval"
        return interval_plot(rows, self._table.unit, title, are_differences=False)

    def _repr_html_(self) -> str:
        return _unmarked(_section(self._study, self._table, self._study.result.notes) + self._plot())


def _section(study: StudyReport, table: Table, lines: Sequence[str]) -> str:
    table = tables.trimmed(table)
    rows = [_each("th", table.header), *(_each("td", row.cells) for row in table.rows)]
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"{_each('p', [summary.size(study)])}<table>{body}</table><ul>{_each('li', lines)}</ul>"


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(visible(text))}</{tag}>" for text in texts)


def _unmarked(content: str) -> str:
    """Jupyter would take the text between two dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
