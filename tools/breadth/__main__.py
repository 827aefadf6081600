"""Run the contests whose "area / job / input" matches a pattern, and print their table."""

import argparse
import importlib
import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from tools.breadth.contest import CASES, run
from tools.breadth.table import tabulate

LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "numba", "glum", "skada", "densratio"]
LIBRARIES += ["fast-select", "skrebate"]


def describe_machine() -> str:
    processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = [f"{name} {version(name)}" for name in LIBRARIES]
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, {', '.join(versions)}\n"
    )


parser = argparse.ArgumentParser(prog="python -m tools.breadth", description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
parser.add_argument("--out", type=Path, help="a folder for the table and each contender's record")
options = parser.parse_args()

for module in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(f"tools.breadth.{module.stem}")
cases = [case for case in CASES if re.search(options.pattern, " / ".join(case[:3]))]
if not cases:
    parser.error("no contest matches the pattern")
if options.out:
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "machine.txt").write_text(describe_machine())
records = []
for case in cases:
    start = time.perf_counter()
    records += run(case)
    print(f"{time.perf_counter() - start:5.1f} s  {' / '.join(case[:3])}", flush=True)
    # The whole table takes long enough that an interruption should not lose it.
    if options.out:
        pd.DataFrame(records).to_csv(options.out / "records.csv", index=False, float_format="%.5g")
table = tabulate(pd.DataFrame(records))
if options.out:
    table.to_csv(options.out / "table.csv", float_format="%.4g")
print(table.to_string(float_format="{:.3g}".format))
