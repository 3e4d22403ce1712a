"""The results of `promptfoo eval -o`, as JSON or JSON Lines. Repeats are seeds."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_ablate.store.importers.samples import Sample, log_source, number
from pytest_ablate.store.importers.source import Options, Source
from pytest_ablate.tables.files import short_name

TOOL = "promptfoo"
_FILE = re.compile(r"\S+\.\w+: ")
_ERROR = 2
"""As a `failureReason`: the call failed. A failed assertion is 1, though it fills `error` too."""


def recognises(first: dict[str, Any]) -> bool:
    summary = first.get("results")
    return "promptIdx" in first or (isinstance(summary, dict) and summary.keys() >= {"results", "stats"})


def read(path: Path, values: list[Any], options: Options) -> Source:
    summary = {} if "promptIdx" in values[0] else values[0]["results"]
    results = summary.get("results", values)
    arms = dict.fromkeys(map(_arm, results))
    providers, prompts = (list(dict.fromkeys(arm[side] for arm in arms)) for side in (0, 1))

    # A prompt from a file is labelled "path: its whole text", which nobody can type.
    short = {prompt: prompt.partition(": ")[0] if _FILE.match(prompt) else prompt for prompt in prompts}
    if len(set(short.values())) < len(prompts):
        short = {prompt: f"{short[prompt]:.40}#{place}" for place, prompt in enumerate(prompts, 1)}

    def strategy(provider: str, prompt: str) -> str | None:
        """What tells the arms apart. A file with a single arm is named as any other log is."""
        return "/".join([provider] * (len(providers) > 1) + [short[prompt]] * (len(prompts) > 1)) or None

    # promptfoo gives a test without assertions full marks.
    is_scored = any(result["testCase"].get("assert") for result in results)
    source = log_source(
        path,
        [_sample(result, strategy(*_arm(result)), is_scored) for result in results],
        score=options.score or "score",
        names=(*providers[:1], *list(short.values())[:1]),
        unscored="Give its tests assertions.",
    )
    planned = sum(summary.get("stats", {}).get(count, 0) for count in ("successes", "failures", "errors"))
    gap = f"{short_name(path)} is cut off: it holds {len(results):,} of {planned:,} results."
    return replace(source, gap=gap if len(results) < planned else None)


def _arm(result: dict[str, Any]) -> tuple[str, str]:
    provider = result["provider"]
    return provider.get("label") or provider["id"], result["prompt"]["label"].strip()


def _sample(result: dict[str, Any], strategy: str | None, is_scored: bool) -> Sample:
    test, response = result["testCase"], result.get("response") or {}
    variables = {name: value for name, value in (test.get("vars") or {}).items() if not name.startswith("__")}
    # promptfoo scores a test 0 when its grader breaks.
    checks = (result.get("gradingResult") or {}).get("componentResults") or ()
    broken = [check.get("reason") for check in checks if (check.get("metadata") or {}).get("graderError")]
    failed = result.get("failureReason") == _ERROR or bool(response.get("error") or broken)
    scores = {"score": result["score"], "success": result["success"], **(result.get("namedScores") or {})}
    usage = response.get("tokenUsage") or {}
    metrics = {
        "latency_ms": result.get("latencyMs"),
        "cost": result.get("cost"),
        "input_tokens": usage.get("prompt"),
        "output_tokens": usage.get("completion"),
    }
    # `testIdx` is a position and changes with each repeat, so a case is known by what it asks and checks.
    label = test.get("description") or " ".join(map(str, variables.values()))
    return Sample(
        f"{' '.join(label.split()):.40} #{_digest([variables, test.get('assert')])}",
        {name: number(value) for name, value in scores.items()} if is_scored and not failed else {},
        strategy=strategy,
        error=(broken[0] if broken else result.get("error")) if failed else None,
        output=response.get("output"),
        metrics={} if response.get("cached") else metrics,  # a cached answer is neither fast nor free
        metadata=variables | {"group": _digest(variables or test)} | (test.get("metadata") or {}),
    )


def _digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=5).hexdigest()
