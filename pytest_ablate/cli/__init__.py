"""The `ablate` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.store.redact import redact
from pytest_ablate.version import VERSION

COMMANDS = {
    "init": "write a small working study",
    "compare": "compare and gate stored runs, tables or other tools' logs",
    "rank": "rank strategies, with the ranks that each could have and the cost frontier",
    "label": "write a blind sheet on which people score outputs, to correct a judge",
    "show": "print one case across strategies and seeds",
    "report": "write the report of a stored run",
    "power": "estimate the gain that a suite can detect, from a pilot run",
    "audit": "check case files for duplicates, leaks and malformed rows",
    "split": "assign whole groups of cases to named splits",
    "freeze": "record a study's plan before it runs",
    "ledger": "list, show, verify or roll back promotions, or retire a study",
    "runs": "list or prune stored runs",
}


class _NoPandas:
    """Arrow imports pandas, if it is installed, to make any array. That takes longer than most commands."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the ablate command does not use pandas", name=name)


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 if every gate passed, 1 if one did not or a check found a fault, and 2 for bad input."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="ablate", description="Is the new version really better, and did anything break?"
    )
    parser.add_argument("--version", action="version", version=f"pytest-ablate {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if argv and argv[0] == name:  # the others stay unimported, to start quickly
            module = importlib.import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(_run=module.run)
    args = parser.parse_args(argv)
    sys.meta_path.insert(0, no_pandas := _NoPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        redact.note_folder(Path.cwd())
        status: int = args._run(args)
    except BrokenPipeError:
        return 141
    except (InputError, OSError) as error:
        from pytest_ablate.text import printable

        print(printable(redact(f"ablate: {error}")), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        sys.meta_path.remove(no_pandas)
    return status
