"""The one reader of case files and result tables, as people really save them.

Importing this package loads neither numpy nor pyarrow. `tables.columns` gives the same files as Arrow tables.
"""

from pytest_ablate.tables.numbers import plain_numbers
from pytest_ablate.tables.reader import is_table, read_records, split_part
from pytest_ablate.tables.records import Records, fold, match_field

__all__ = ["Records", "fold", "is_table", "match_field", "plain_numbers", "read_records", "split_part"]
