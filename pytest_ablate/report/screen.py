"""Lines of terminal text. Everything that passes through here is made safe to print."""

from __future__ import annotations

from rich.cells import cell_len

from pytest_ablate.report.tables import Table, trimmed
from pytest_ablate.text import printable, visible

_STYLES = {"good": "1;32", "bad": "1;31", "doubt": "1;33", "bold": "1", "dim": "2"}


class Screen:
    """Names, ids and commands are never split or cut, so that they can be searched for and pasted.

    That is why this lays out its own tables: a table library folds or crops a cell that does not fit.
    """

    def __init__(self, width: int, colour: bool) -> None:
        self.width, self.colour = width, colour
        self.lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def paint(self, text: str, style: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and text and style in _STYLES else text

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def fits(self, text: str) -> bool:
        return cell_len(visible(text)) <= self.width

    def line(self, text: str, style: str = "plain") -> None:
        self.lines.append(self.paint(visible(text, keep="\t"), style))

    def say(self, text: str, style: str = "plain", *, indent: int = 0) -> None:
        """A sentence, wrapped with a hanging indent."""
        for line in self._wrap(visible(text), indent, indent + 2):
            self.lines.append(self.paint(line, style))

    def table(self, table: Table) -> None:
        table = trimmed(table)
        grid = [list(map(visible, cells)) for cells in (table.header, *(row.cells for row in table.rows))]
        widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]
        if table.worded:
            # The last cell can wrap, so it claims no more than a verdict needs.
            widths[-1] = min(widths[-1], len("not established"))
        gap = 3 if sum(widths) + 3 * (len(widths) - 1) <= self.width else 2
        room = self.width - sum(widths[1:]) - gap * (len(widths) - 1)
        if widths[0] > room:
            widths[0] = max((cell_len(cells[0]) for cells in grid if cell_len(cells[0]) <= room), default=2)
        self._row(grid[0], widths, gap, table.worded, "dim", "dim")
        for cells, row in zip(grid[1:], table.rows, strict=True):
            self._row(cells, widths, gap, table.worded, "plain", row.tone if table.worded else "plain")

    def _row(
        self, cells: list[str], widths: list[int], gap: int, worded: bool, style: str, tone: str
    ) -> None:
        name, *figures = cells
        words = figures.pop() if worded else ""
        if cell_len(name) > widths[0]:
            self.lines.append(self.paint(name, style))
            name = ""
        line = name + " " * (widths[0] - cell_len(name))
        for figure, width in zip(figures, widths[1:], strict=False):
            line += " " * (gap + width - cell_len(figure)) + figure
        if not words:
            self.lines.append(self.paint(line.rstrip(), style))
            return
        start = cell_len(line) + gap
        head, *rest = self._wrap(words, start, start)
        self.lines.append(self.paint(line, style) + " " * gap + self.paint(head.lstrip(), tone))
        self.lines += [self.paint(more, tone) for more in rest]

    def _wrap(self, text: str, indent: int, hang: int) -> list[str]:
        head, *words = text.split(" ")
        lines = [" " * indent + head]
        for word in words:
            if cell_len(lines[-1]) + 1 + cell_len(word) <= self.width:
                lines[-1] += " " + word
            else:
                lines.append(" " * hang + word)
        return lines
