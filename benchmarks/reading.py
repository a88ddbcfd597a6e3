"""Reading 10 million synthetic rows of CSV, against Polars' own read and group-by."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROWS = 10_000_000
WRITE = """
import numpy as np, polars as pl
rng = np.random.default_rng(0)
trials = rng.integers(1, 500, {rows})
frame = pl.DataFrame({{"product": rng.integers(1000, size={rows}), "price": rng.integers(1, 11, {rows}) + 0.99}})
frame = frame.with_columns(product="sku" + pl.col("product").cast(pl.String))
frame.with_columns(**{columns}).write_csv({path!r})
"""
LAYOUTS = {
    "a row for each trial": ('{"sales": rng.binomial(1, 0.1, len(trials))}', ""),
    "counts": ('{"visitors": trials, "sales": rng.binomial(trials, 0.1)}', ", trials='visitors'"),
}
TIME = """
import resource, time, polars as pl, slopewise as sw
sw.read_history
times = []
for _ in range(3):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
print(min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def python(code):
    return list(map(float, subprocess.check_output([sys.executable, "-c", code], text=True).split()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "log.csv")
        for layout, (columns, options) in LAYOUTS.items():
            python(WRITE.format(rows=ROWS, columns=columns, path=path))
            peer, _ = python(TIME.format(call=f"pl.read_csv({path!r}).group_by('product', 'price').sum()"))
            call = f"sw.read_history({path!r}, episode='product', arm='price', reward='sales'{options})"
            ours, memory = python(TIME.format(call=call))
            print(f"{layout}: {ours:.2f} s, {ours / peer:.1f} times Polars, {memory:.0f} MB")
