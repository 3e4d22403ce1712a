"""Write a blind sheet of cases drawn at random, on which people score the outputs of two strategies."""

from __future__ import annotations

import argparse
import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

from pytest_ablate.cli import compare
from pytest_ablate.errors import InputError
from pytest_ablate.report.cases import Case, add_outputs, read_cases
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.sheets import KEY, OUTPUTS, SCORES, write_sheet
from pytest_ablate.tables.records import fold
from pytest_ablate.text import count, printable
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.label_sample import Drawn, draw, require_outputs
from pytest_ablate.verdict.labels import parsed
from pytest_ablate.verdict.stored import score_of_one_pair
from pytest_ablate.verdict.trial_index import TIE

_USUAL_COUNT = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    compare.add_override_arguments(parser)
    compare.add_scale_arguments(parser)
    parser.add_argument("--count", type=int, metavar="N", help=f"how many cases (default: {_USUAL_COUNT})")
    parser.add_argument("--out", required=True, metavar="PATH", help="the sheet to write: .xlsx or .csv")


def run(args: argparse.Namespace) -> int:
    overrides = dataclasses.replace(compare.overrides_of(args), scale=args.scale and tuple(args.scale))
    estimate = score_of_one_pair(compare.read(args.source, overrides, vars(args)), overrides)
    require_outputs(estimate)
    drawn = draw(estimate, min(_USUAL_COUNT, len(estimate.gains)) if args.count is None else args.count)
    write_sheet(Path(args.out), _rows(estimate, drawn))
    scale = estimate.measure.scale
    ends = f" of {scale[0]:g} to {scale[1]:g}" if scale else ""
    lines = [
        f"Wrote {count(len(drawn), 'case')} to {args.out}. The two outputs of each are in a random order.",
        f"Fill in score_a and score_b in every row, on the judge's scale{ends}.",
        f"Then pass --labels {shlex.quote(args.out)} to `ablate compare`.",
    ]
    print(printable("\n".join(lines)))
    return 0


def _rows(estimate: Estimate, drawn: Sequence[Drawn]) -> list[dict[str, str]]:
    trial_index, run = estimate.measure.trial_index, estimate.measure.trial_index.run
    names = [arm.name for arm, _ in estimate.contrast]
    found = read_cases(run, [int(trial_index.rows[each.case]) for each in drawn], names)
    cases = list(found.values())

    def record(case: Case, name: str, trial: int) -> TrialRecord | None:
        if trial == TIE:
            return None
        return next(own for own in case.trials[name] if own.seed == run.trials["seed"][trial].as_py())

    pairs = [
        [*map(record, (case, case), names, each.trials)] for case, each in zip(cases, drawn, strict=True)
    ]
    add_outputs(run, (trial for pair in pairs for trial in pair if trial))
    # A table's column may happen to be the same for both strategies, and still be the judge's score.
    own_names = {*map(fold, (KEY, "case", *OUTPUTS, *SCORES, *trial_index.logged))}
    fields = dict.fromkeys(name for case in cases for name, value in case.fields.items() if value != case.id)
    headers = {name: f"case {name}" if fold(name) in own_names else name for name in fields}
    if not run.manifest.id:
        headers = {name: header for name, header in headers.items() if name not in trial_index.logged}
    rows = []
    for case, each, (before, after) in zip(cases, drawn, pairs, strict=True):
        assert after
        outputs = [_output(before), _output(after)] if before else _both_outputs(case, after)
        rows.append(
            {KEY: each.key, "case": case.id}
            | {header: case.fields.get(name, "") for name, header in headers.items()}
            | dict(zip(OUTPUTS, reversed(outputs) if each.is_swapped else outputs, strict=True))
            | dict.fromkeys(SCORES, "")
        )
    return rows


def _output(trial: TrialRecord) -> str:
    """What a failed assert said is no output, and would give the judge's ruling away."""
    return (trial.output if trial.output_hash else None) or trial.pred or ""


def _both_outputs(case: Case, trial: TrialRecord) -> list[str]:
    both = parsed(trial.output or "")
    if not isinstance(both, dict) or both.keys() != {"baseline", "candidate"}:
        raise InputError(
            f"The pairwise task {case.task} does not store both answers for the case {case.id}. "
            'Return ablate.Result(preference, output={"baseline": …, "candidate": …}).'
        )
    return [str(both["baseline"]), str(both["candidate"])]
