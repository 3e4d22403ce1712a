"""Print the seconds from the first trial's start to the last one's end, in the newest run."""

from pathlib import Path

import pyarrow.parquet as pq

trials = pq.read_table(max(Path(".ablate/runs").iterdir()) / "trials.parquet").to_pylist()
print(max(t["started"] + t["seconds"] for t in trials) - min(t["started"] for t in trials))
