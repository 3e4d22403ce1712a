"""Says in one line which studies were left out for want of a local model."""

from pathlib import Path

from pytest_ablate import kit


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped and (advice := kit.missing_llama()):
        names = sorted({Path(r.fspath).parent.name for r in skipped if advice in str(r.longrepr[-1])})
        if names:
            terminalreporter.write_line(f"left out {', '.join(names)}: {advice}")
