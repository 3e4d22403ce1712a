"""One case in the terminal: its fields, and each strategy's scores, outputs and model calls."""

from __future__ import annotations

import itertools

from pytest_ablate.errors import InputError
from pytest_ablate.report.cases import add_outputs, read_cases, rows_of
from pytest_ablate.report.difference import common_start, difference
from pytest_ablate.report.screen import Screen
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.store.run import Run
from pytest_ablate.store.transcript import Exchange, Turn, read_transcript
from pytest_ablate.study.trial import is_cost
from pytest_ablate.text import count, dollars
from pytest_ablate.verdict.figures import duration


def render_case(run: Run, case_id: str, *, width: int, colour: bool) -> str:
    """A case's fields, and each strategy's scores and outputs. Nothing is cut."""
    cases = read_cases(run, rows_of(run, case_id))
    if not cases:
        some = ", ".join(map(repr, run.cases["case"].slice(0, 3).to_pylist()))
        raise InputError(f"The run has no case {case_id!r}. Give a whole id, such as {some}.")
    add_outputs(
        run, (t for case in cases.values() for arm in case.trials.values() for t in arm), transcripts=True
    )
    screen = Screen(width, colour)
    for case in cases.values():
        screen.gap()
        screen.say(f"{case.study}: case {case.id} of {case.task}", "bold")
        screen.say(
            f"capability {case.capability}" + (f", group {case.group}" if case.group != case.id else ""),
            "dim",
        )
        for name, value in case.fields.items():
            if value != case.id:
                _quote(screen, name, value)
        plan = next(plan for plan in run.manifest.studies if plan.name == case.study)
        baselines = {other: baseline for baseline, other in plan.pairs if baseline in plan.strategies}
        for strategy, trials in case.trials.items():
            screen.gap()
            screen.say(strategy, "bold")
            # Seeds that agree are shown once.
            for _, group in itertools.groupby(trials, _shown):
                same = list(group)
                _trials(screen, same)
                beside = (
                    t for t in case.trials.get(baselines.get(strategy, ""), ()) if t.seed == same[0].seed
                )
                _calls(screen, same[0], next(beside, None))
        if not case.trials:
            screen.say("This run has no trial of it.")
    return str(screen)


def _shown(trial: TrialRecord) -> object:
    calls = [(call.digest, call.reply) for call in read_transcript(trial.transcript)]
    return trial.status, trial.score, trial.texts, trial.notes, trial.metrics, calls


def _trials(screen: Screen, trials: list[TrialRecord]) -> None:
    trial = trials[0]
    facts = [] if trial.score is None else [f"score {trial.score:g}"]
    facts += [trial.status] if trial.status != "ok" else []
    facts += [
        f"{name} {dollars(v) if is_cost(name) else f'{v:g}'}" for name, v in (trial.metrics or {}).items()
    ]
    if times := [t.seconds for t in trials if t.seconds is not None]:
        facts.append(duration(sum(times) / len(times)))
    if retries := sum((t.attempts or 1) - 1 for t in trials):
        facts.append(count(retries, "retry", "retries"))
    seeds = f"seed{'s' * (len(trials) > 1)} {', '.join(str(t.seed) for t in trials)}"
    screen.say(
        f"{seeds}: {', '.join(facts) or 'no score'}", "bad" if trial.status == "error" else "plain", indent=2
    )
    for name, text in (*trial.texts.items(), *trial.noted.items()):
        _quote(screen, name, text, indent=4)


def _calls(screen: Screen, trial: TrialRecord, baseline: TrialRecord | None) -> None:
    """Each call with the turns that are new in it. One that the baseline made too takes a single line."""
    calls, theirs = (
        read_transcript(trial.transcript),
        read_transcript(baseline.transcript if baseline else None),
    )
    apart = difference(baseline, trial) if baseline else None
    alike = {(call.digest, tuple(call.reply)) for call in theirs}
    history: dict[str | None, list[Turn]] = {}
    for number, call in enumerate(calls, 1):
        if apart and baseline and apart.call and call.number == apart.call.number:
            screen.say(f"▶ parts from {baseline.strategy} here: {apart.text}", "doubt", indent=4)
        is_alike = baseline and (call.digest, tuple(call.reply)) in alike
        screen.say(
            f"call {number}: {_facts(call)}"
            + (f"; as in {baseline.strategy}" if baseline and is_alike else ""),
            "bad" if call.error else "dim",
            indent=4,
        )
        before, history[call.role] = history.get(call.role, []), [*call.request, *call.reply]
        if not is_alike:
            known = common_start(before[1:], call.request[1:])
            settings = [turn for turn in call.request[:1] if turn not in before[:1]]
            for turn in (*settings, *call.request[1 + known :], *call.reply):
                _quote(screen, turn.role, turn.text, indent=6)
    if apart and baseline and not apart.call:
        screen.say(f"▶ parts from {baseline.strategy} here: {apart.text}", "doubt", indent=4)


def _facts(call: Exchange) -> str:
    tokens = None if call.input_tokens is None else f"{call.input_tokens:,} + {call.output_tokens:,} tokens"
    facts = [
        call.role,
        call.model,
        call.source,
        tokens,
        dollars(call.cost),
        duration(call.seconds),
        call.error,
    ]
    return ", ".join(filter(None, facts))


def _quote(screen: Screen, name: str, text: str, *, indent: int = 2) -> None:
    """Users' text, behind a bar where it has several lines, so that none can pass for a line of ours."""
    lines = text.replace("\r\n", "\n").split("\n")
    if len(lines) == 1:
        screen.line(f"{' ' * indent}{name}: {text}")
        return
    screen.line(f"{' ' * indent}{name}:")
    for line in lines:
        screen.line(f"{' ' * indent}│ {line}")
