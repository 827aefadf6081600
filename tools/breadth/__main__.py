"""Run the contests whose "area / job / input" matches a pattern, and print their table."""

import argparse
import importlib
import re
import time
from pathlib import Path

import pandas as pd

from tools.breadth.contest import CASES, run
from tools.breadth.table import tabulate

parser = argparse.ArgumentParser(prog="python -m tools.breadth", description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
parser.add_argument("--out", type=Path, help="a CSV file for every contender's record")
options = parser.parse_args()

for module in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(f"tools.breadth.{module.stem}")
records = []
for case in CASES:
    if re.search(options.pattern, name := " / ".join(case[:3])):
        start = time.perf_counter()
        records += run(case)
        print(f"{time.perf_counter() - start:5.1f} s  {name}", flush=True)
if not records:
    parser.error("no contest matches the pattern")
if options.out:
    pd.DataFrame(records).to_csv(options.out, index=False, float_format="%.5g")
print(tabulate(pd.DataFrame(records)).to_string(float_format="{:.3g}".format))
