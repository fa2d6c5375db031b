"""Rerun the comparisons: ``python ci/benchmarks/run.py [topic[.comparison] ...]``.

Each one that times something rewrites its part of ``docs/timings.md``. The peers come
with ``pip install -r ci/benchmarks/requirements.txt``, and the real data is in the
folder that ``XOCLUSTER_TEST_DATA`` names.
"""

import importlib
import inspect
import os
import re
import sys
from pathlib import Path
from unittest import mock

import harness

HERE = Path(__file__).parent
TABLES = HERE.parents[1] / "docs" / "timings.md"
OTHERS = sorted({path.stem[6:] for path in HERE.glob("bench_*.py")} - {"headline"})
TOPICS = ["headline", *OTHERS]
HEADINGS = ["Work", "Time", "Memory", "Ratio", "Result"]


def write(name, about, rows):
    """Replace one comparison's table, and keep the tables in the topics' order."""
    text = TABLES.read_text(encoding="utf-8") if TABLES.exists() else ""
    parts = {m[1]: m[0] for m in re.finditer(r"(?ms)^### (\S+).*?(?=^### |\Z)", text)}
    lines = [f"| {' | '.join(row)} |" for row in (HEADINGS, ["---"] * 5, *rows)]
    parts[name] = "\n".join([f"### {name}", "", about, "", *lines, "", ""])
    order = sorted(parts, key=lambda each: TOPICS.index(each.partition(".")[0]))
    TABLES.write_text("".join(parts[each] for each in order), encoding="utf-8")


if __name__ == "__main__":
    for wanted in sys.argv[1:] or TOPICS:
        topic, _, only = wanted.partition(".")
        for comparison in importlib.import_module(f"bench_{topic}").COMPARISONS:
            if only in ("", comparison.__name__):
                print(f"\n{(name := f'{topic}.{comparison.__name__}')}", flush=True)
                harness.ROWS.clear()
                # A dask cluster leaves limits there, which would slow all later work.
                with mock.patch.dict(os.environ):
                    comparison()
                if harness.ROWS:
                    write(name, inspect.getdoc(comparison), harness.ROWS)
