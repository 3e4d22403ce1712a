"""Query and code pairs from the running Python's own standard library.

A docstring's first sentence is the query, and the function without its docstring is the answer.
"""

from __future__ import annotations

import ast
import functools
import re
import sysconfig
import tokenize
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

AREAS = {
    "text": "argparse configparser csv difflib gettext html json optparse pprint string textwrap",
    "files": "filecmp fileinput glob gzip lzma mailbox os pathlib shutil tarfile tempfile zipfile",
    "network": "email ftplib http imaplib ipaddress poplib smtplib socket socketserver ssl urllib",
    "numbers": "_pydecimal calendar fractions heapq numbers random statistics",
    "concurrency": "asyncio concurrent multiprocessing queue sched selectors subprocess threading",
    "debugging": "bdb dis doctest inspect logging pdb pydoc traceback tracemalloc unittest",
}
_FEWEST_WORDS = 4


@dataclass(frozen=True)
class Pair:
    id: str
    module: str
    area: str
    query: str
    code: str


@functools.cache
def stdlib_pairs() -> tuple[Pair, ...]:
    """Every pair whose query and name occur once: a sentence that fits two functions has no right answer."""
    found = [pair for area, names in AREAS.items() for name in names.split() for pair in _package(name, area)]
    queries, ids = Counter(pair.query for pair in found), Counter(pair.id for pair in found)
    return tuple(pair for pair in found if queries[pair.query] == ids[pair.id] == 1)


def words(text: str) -> list[str]:
    """Each identifier stays whole: `read_line` is one word."""
    return re.findall(r"\w+", text.lower())


def split_words(text: str) -> list[str]:
    """Identifiers fall into their parts: `read_line` and `readLine` are both `read`, `line`."""
    return [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def _package(name: str, area: str) -> Iterator[Pair]:
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob(f"{name}.py"), *library.glob(f"{name}/**/*.py")]):
        module = ".".join(path.relative_to(library).with_suffix("").parts).removesuffix(".__init__")
        if ".test" not in module:
            with tokenize.open(path) as file:
                source = file.read()
            yield from _functions(ast.parse(source), source.split("\n"), module, module, area)


def _functions(
    parent: ast.Module | ast.ClassDef, lines: list[str], prefix: str, module: str, area: str
) -> Iterator[Pair]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, lines, f"{prefix}.{node.name}", module, area)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and len(node.body) > 1:
            paragraph = " ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())
            query, doc = re.split(r"(?<=\.) ", paragraph)[0], node.body[0]
            if len(query.split()) >= _FEWEST_WORDS:
                code = lines[node.lineno - 1 : doc.lineno - 1] + lines[doc.end_lineno : node.end_lineno]
                yield Pair(f"{prefix}.{node.name}", module, area, query, "\n".join(code))
