"""Says in one line which studies were left out for want of a local model."""

from pathlib import Path

from pytest_ablate import kit


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped and (advice := kit.missing_llama()):
        folders = {Path(r.fspath).parent.name for r in skipped if advice in str(r.longrepr[-1])}
        if names := sorted(name for name in folders if Path(__file__).with_name(name).is_dir()):
            terminalreporter.write_line(f"left out {', '.join(names)}: {advice}")
