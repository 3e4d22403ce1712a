"""The samples that lm-evaluation-harness writes under `--log_samples`: a file for each task."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_ablate.errors import InputError
from pytest_ablate.store.importers.samples import Sample, choose, log_source, number
from pytest_ablate.store.importers.source import Options, Source
from pytest_ablate.tables.files import read_bytes, short_name
from pytest_ablate.tables.json_text import parse_document
from pytest_ablate.tables.names import match_field

TOOL = "lm-evaluation-harness"
_SAMPLES = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+?)\.jsonl")
_RESULTS = re.compile(r".+_(\d{4}-\d\d-\d\dT[\d.-]+)\.json")
_NOT_METRICS = ("doc_id", "target")
_MEANS = ("mean", "nanmean")
_NO_MEANS = {"bypass", "perplexity"}
"""What a sample holds under such a name is not that metric: for `perplexity`, a log-likelihood."""


def recognises(first: dict[str, Any]) -> bool:
    return first.keys() >= {"doc_id", "filtered_resps"}


def samples_beside(path: Path) -> list[Path]:
    """For a file of overall results, the samples of the same run."""
    run = _RESULTS.fullmatch(path.name)
    return sorted(path.parent.glob(f"samples_*_{run[1]}.jsonl*")) if run else []


def check_is_not_summary(name: str, first: dict[str, Any]) -> None:
    if first.keys() >= {"results", "configs", "n-shot"}:
        raise InputError(
            f"{name} holds only the overall figures of an {TOOL} run. "
            "Give its samples_*.jsonl files, which it writes under --log_samples."
        )


def read(path: Path, values: list[Any], options: Options) -> Source:
    name = short_name(path)
    named = _SAMPLES.match(path.name)
    task, results = (named[1], _results(path, named[2])) if named else ("all", {})
    filters = list(dict.fromkeys(row.get("filter", "none") for row in values))
    # The harness itself calls a figure "exact_match,strict-match", so --score may name the filter too.
    wanted = options.filter or next((n for n in (options.score or "").split(",") if n in filters), None)
    if filters != ["none"]:
        chosen = choose(wanted, filters, file=name, kind="filter", option="--filter")
        values = [row for row in values if row.get("filter") == chosen]
    listed = results.get("configs", {}).get(task, {}).get("metric_list") or ()
    unpaired = _NO_MEANS | {str(m["metric"]) for m in listed if m.get("aggregation", "mean") not in _MEANS}
    source = log_source(
        path,
        [_sample(row, unpaired) for row in values],
        score=options.score,
        names=(results.get("model_name"), results.get("model_name_sanitized")),
        unscored="Run it without --predict_only. Corpus metrics, such as BLEU, cannot be paired.",
    )
    planned = results.get("n-samples", {}).get(task, {}).get("effective", 0)
    gap = f"{name} is cut off: it holds {len(values):,} of the {planned:,} documents that were run."
    directions = results.get("higher_is_better", {}).get(task) or {}
    metrics = options.score.split(",") if options.score else _sample(values[0], unpaired).scores
    metric = next(filter(None, (match_field(metric, directions) for metric in metrics)), None)
    return replace(
        source,
        task=task,
        gap=gap if len(values) < planned else None,
        lower_is_better=directions.get(metric) is False,
    )


def _results(path: Path, run: str) -> dict[str, Any]:
    for results in path.parent.glob(f"*_{run}.json"):
        name = short_name(results)
        return dict(parse_document(read_bytes(results, name), name))
    return {}


def _sample(row: dict[str, Any], unpaired: set[str]) -> Sample:
    metrics = row.get("metrics") or [key for key in row if key not in _NOT_METRICS]
    generated = row["resps"][0][0]  # for a choice, a log-likelihood and a flag instead
    is_text = isinstance(generated, str)
    return Sample(
        str(row["doc_id"]),
        {
            name: score
            for name in metrics
            if name not in unpaired and (score := number(row.get(name))) is not None
        },
        seed=0,
        gold=row.get("target"),
        output=generated if is_text else None,
        content=row.get("doc_hash"),
        # Two tasks over one document are not twice the evidence.
        metadata={"group": row.get("doc_hash"), **(row.get("doc") or {})},
    )
