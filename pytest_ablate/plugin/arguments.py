"""pytest's `--ablate…` options and `ablate_…` ini keys."""

from __future__ import annotations

import argparse
from typing import Literal

import pytest

INI: dict[str, tuple[Literal["string", "int", "float"], str]] = {
    "dir": ("string", "where runs are stored (default: .ablate)"),
    "ledger": ("string", "the folder of incumbents and receipts (default: ablate-ledger)"),
    "budget": ("float", "the dollars that one session may spend"),
    "max_concurrency": ("int", "the most trials in flight, over all studies and workers"),
    "pack": ("string", "auto, or off for one item a trial"),
    "seeds": ("int", "run this many seeds in every study"),
    "gate": ("string", "replace every study's gate: v2, v2-literal, no-regression, no-worse-than:0.01, none"),
    "reuse": ("string", "give model calls the replies of earlier sessions, up to this age, such as 24h"),
    "model": ("string", "a GGUF path, a hub name, NAME@URL or openai:NAME, for kit.configured_model()"),
}

_IMPLY_ABLATE = (
    *("study", "case", "resume", "replay", "labels", "against", "shard", "merge"),
    *("dry_run", "freeze", "promote", "baseline"),
)
"""Options that ask for a study to be run. Alone they must not end green having run none."""


def is_on(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) for name in ("ablate", *(f"ablate_{n}" for n in _IMPLY_ABLATE)))


def add_arguments(parser: pytest.Parser) -> None:
    add = parser.getgroup("ablate", "comparing strategies and gating on the result").addoption
    add("--ablate", action="store_true", help="run tasks and gates")
    add("--ablate-study", action="append", metavar="NAME", help="run this study alone, whole")
    add("--ablate-case", action="append", metavar="ID", help="run this case and show each strategy's output")
    add("--ablate-json", metavar="PATH", help="also write the report as JSON")
    add("--ablate-md", metavar="PATH", help="also write the report as Markdown")
    add("--ablate-html", metavar="PATH", help="also write the report as one HTML file")
    add(
        "--ablate-resume",
        action="store_true",
        help="finish the last interrupted run, if nothing has changed since",
    )
    add("--ablate-replay", metavar="RUN", help="give model calls this stored run's replies, at once")
    add("--ablate-labels", action="append", metavar="SHEET", help="correct a judge by this filled sheet")
    add("--ablate-shard", metavar="I/N", help="run one shard of the cases (I from 1), without gates")
    add("--ablate-merge", metavar="DIR", help="merge the shards under DIR, top them up and gate them")
    add("--ablate-early-stop", action="store_true", help="stop a study once its verdicts are settled")
    add("--ablate-dry-run", action="store_true", help="print the plan and its cost, and run nothing")
    add(
        "--ablate-freeze", action="store_true", help="record each study's plan in the ledger, and run nothing"
    )
    add(
        "--ablate-against", metavar="REF", help="compare each study of one strategy or none with this git ref"
    )
    add("--ablate-baseline", metavar="RUN", help="use this stored run as the incumbent")
    add("--ablate-promote", action="store_true", help="record the passing candidate as the incumbent")
    add("--ablate-reason", metavar="TEXT", help="why, for a first promotion or a changed suite")
    add("--ablate-accept-loss", action="store_true", help="with --ablate-reason, promote despite a loss")
    for name, (kind, summary) in INI.items():
        metavar = {"budget": "USD", "max_concurrency": "N", "seeds": "N", "gate": "NAME", "reuse": "AGE"}.get(
            name, name.upper()
        )
        add(f"--ablate-{name.replace('_', '-')}", metavar=metavar, help=summary)
        parser.addini(f"ablate_{name}", summary, type=kind, default=None)
