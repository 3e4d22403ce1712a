"""Print the calibration tables as Markdown: `python -m benchmarks.calibration`.

It exits with 1 if a rate is above its promise by more than two standard errors of the simulation.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.calibration.scenarios import TABLES
from benchmarks.calibration.study import rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, help="simulated for each row, in place of each table's own")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the tables and rows that mention it")
    args = parser.parse_args()
    broken = 0
    with ProcessPoolExecutor(args.workers) as pool:
        for table in TABLES:
            rows = {name: row for name, row in table.rows.items() if args.k in f"{table.title}: {name}"}
            studies = args.studies or table.studies
            if rows:
                print(f"\n### {table.title}\n\n| {studies:,} studies each | {' | '.join(table.columns)} |")
                print("| --- |" + " ---: |" * len(table.columns))
            for name, found in zip(
                rows, pool.map(partial(rates, studies=studies), rows.values()), strict=True
            ):
                cells = [_cell(figure, found.get(figure)) for figure in table.columns.values()]
                if table.most and found[next(iter(table.columns.values()))] > allowed(table.most, studies):
                    cells[0], broken = f"**{cells[0]}**", broken + 1
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return int(broken > 0)


def allowed(promise, studies):
    return promise + 2 * math.sqrt(promise * (1 - promise) / studies)


def _cell(figure, value):
    return "" if value is None else f"{value:.2f}" if figure == "trials" else f"{value:.1%}"


if __name__ == "__main__":
    sys.exit(main())
