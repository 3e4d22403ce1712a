"""One small table, saved in each of the ways that people save one."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

HEADER = ["case", "strategy", "score", "output"]
ROWS = [
    ["007", "old", "0.25", "café, to go"],
    ["007", "new", "1", 'she said "no"; twice'],
    ["8", "old", "0", "two\nlines"],
    ["8", "new", "0.875", "plain"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
TYPED = [record | {"score": float(record["score"])} for record in RECORDS]


def text(rows=(HEADER, *ROWS), **options):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | options).writerows(rows)
    return stream.getvalue()


def scores(*cells):
    return [HEADER, *([*row[:2], cell, row[3]] for row, cell in zip(ROWS, cells, strict=True))]


def lines(records=TYPED):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def parquet():
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(TYPED), stream)
    return stream.getvalue()


CELLS = [HEADER, *(list(record.values()) for record in TYPED)]
SHOUTED = [{key.upper() + " ": value for key, value in record.items()} for record in TYPED]

FORMS = {
    "clean.csv": text(),
    "bom.csv": "\ufeff" + text(),
    "crlf.csv": text().replace("\n", "\r\n"),
    "cr.csv": text(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no-last-newline.csv": text().rstrip(),
    "all-quoted.csv": text(quoting=csv.QUOTE_ALL),
    "decimal-commas.csv": text(scores("0,25", "1", "0", "0,875"), delimiter=";"),
    "quoted-decimal-commas.csv": text(scores("0,25", "1", "0", "0,875")),
    "semicolons.csv": text(delimiter=";"),
    "sep-line.csv": "sep=;\n" + text(delimiter=";"),
    "tabs.csv": text(delimiter="\t"),
    "tabs.tsv": text(delimiter="\t"),
    "blank-rows.csv": text([[], HEADER, *ROWS[:2], [], ["", "", "", ""], *ROWS[2:], []]),
    "title.csv": text([["Results of the March run"], [], HEADER, *ROWS]),
    "padded-title.csv": text([["Results", "", "", ""], ["Saved:", "Monday", "", ""], HEADER, *ROWS]),
    "header-case.csv": text([[" Case ", "STRATEGY", "Score", "Output "], *ROWS]),
    "empty-last-column.csv": text([[*row, ""] for row in (HEADER, *ROWS)]),
    "unnamed-notes.csv": text([[*HEADER, ""], *([*row, "checked"] for row in ROWS)]),
    "two-cell-title.csv": text([["Run", "March", "by", ""], ["Try", "2", "", ""], HEADER, *ROWS]),
    "joined.csv": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "pandas-index.csv": text([["", *HEADER], *([number, *row] for number, row in enumerate(ROWS))]),
    "booleans.csv": text(scores("0.25", "TRUE", "false", "0.875")),
    "words.csv": text(scores("0.25", "Pass", "FAIL", "0.875")),
    "percent.csv": text(scores("25%", "100 %", "0%", "87.5%")),
    "UPPER.CSV": text(),
    "clean.csv.gz": gzip.compress(text().encode()),
    "clean.json": json.dumps(TYPED, indent=2),
    "bom-crlf.json": "\ufeff" + json.dumps(TYPED, indent=2).replace("\n", "\r\n"),
    "wrapped.json": json.dumps({"version": 2, "rows": TYPED}),
    "columns.json": json.dumps({name: [record[name] for record in TYPED] for name in HEADER}),
    "pandas.json": json.dumps({name: dict(enumerate(record[name] for record in TYPED)) for name in HEADER}),
    "split.json": json.dumps({"columns": HEADER, "index": [0, 1, 2, 3], "data": CELLS[1:]}),
    "header-case.json": json.dumps(SHOUTED),
    "lines.json": lines(),
    "clean.json.gz": gzip.compress(json.dumps(TYPED).encode()),
    "clean.jsonl": lines(),
    "bom-crlf-blank.jsonl": "\ufeff\n" + lines().replace("}\n", "}\r\n\r\n"),
    "header-case.jsonl": lines(SHOUTED),
    "mixed-scores.jsonl": lines(
        r | {"score": s} for r, s in zip(TYPED, ["25%", True, "fail", 0.875], strict=True)
    ),
    "list.jsonl": json.dumps(TYPED),
    "clean.jsonl.gz": gzip.compress(lines().encode()),
    "clean.parquet": parquet(),
    "clean.xlsx": workbook(results=CELLS),
    "title-and-notes.xlsx": workbook(notes=[["Read me"]], results=[["March"], [], *CELLS]),
}


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
