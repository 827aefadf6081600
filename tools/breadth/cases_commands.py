"""The commands, each in a process of its own from start to exit, and the reading of files.

No other library has these commands. The baselines are the shortest scripts that do a part of the
job with pandas and scikit-learn: they write no report, and estimate nothing about the target.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from covshift_nb.datasets import is_available
from covshift_nb.io.tables import read_inputs
from tools.breadth.contest import Contest, Measured, register

# The kernel's own figure for a child's peak starts from its parent's size, so the child reports.
REPORT_PEAK = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
"""
PLAIN_RUN = """import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
X, target = (pd.read_{form}(name).astype({{"town": "category"}}) for name in {names})
y, model = X.pop("label"), HistGradientBoostingClassifier()
print(cross_val_score(model, X, y).mean())
pd.DataFrame({{"prediction": model.fit(X, y).predict(target)}}).to_{form}("predictions.{form}")
"""
PLAIN_SPARSE_RUN = """import pandas as pd
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegressionCV
X, y, target, _ = load_svmlight_files(["train.svm", "target.svm"])
predicted = LogisticRegressionCV(Cs=4).fit(X, y).predict(target)
pd.DataFrame({"prediction": predicted}).to_csv("predictions.csv")
"""
PLAIN_DIAGNOSE = """import pandas as pd
from scipy.stats import ks_2samp
X, target = (pd.read_csv(name).select_dtypes(float) for name in ("train.csv", "target.csv"))
print(ks_2samp(X, target, method="asymp", nan_policy="omit").pvalue)
"""
PLAIN_SELECT = """import pandas as pd
from sklearn.feature_selection import SelectFdr
X = pd.read_csv("train.csv")
print(SelectFdr().fit(X.select_dtypes(float).fillna(0), X["label"]).get_feature_names_out())
"""


def _execute(code, folder):
    # An installed package has its bytecode. Without it, most of a short run is compiling.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command, start = [sys.executable, "-c", REPORT_PEAK + code], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    peak = int(done.stderr.rpartition("VmHWM:")[2].split()[0]) / 1024
    return Measured(folder, time.perf_counter() - start, peak)


@functools.cache
def _scratch():
    scratch = tempfile.TemporaryDirectory()
    modules = "covshift_nb.cli.main, covshift_nb.io.results, covshift_nb.io.every_row"
    _execute(f"import {modules}, dask.delayed, matplotlib.backends.backend_svg", scratch.name)
    return scratch


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def script(code, folder=None):
    return functools.partial(_execute, code, folder or new_folder())


def command(arguments, folder=None):
    code = f"from covshift_nb.cli.main import main; sys.exit(main({arguments.split()}))"
    return script(code, folder)


def customers(n_rows, n_columns, shift):
    generator = np.random.default_rng([n_rows, int(10 * shift)])
    rows = generator.normal(size=(n_rows, n_columns)).round(4)
    rows[:, 0] += shift
    odds = 2 * rows[:, 0] + rows[:, 1] ** 2 - 1 + generator.logistic(size=n_rows)
    rows[generator.random(n_rows) < 0.05, 2] = np.nan
    towns = generator.choice(["Lima", "Oslo", "Pune"], n_rows)
    return pd.DataFrame(rows).add_prefix("x").assign(town=towns, label=(odds > 0).astype(int))


def save_tables(n_rows, n_columns, form="csv"):
    """A folder with a training and a target table, and the target's labels."""
    folder, train, target = new_folder(), *(customers(n_rows, n_columns, s) for s in (0, 0.5))
    truth = target.pop("label").to_numpy()
    for name, table in [("train", train), ("target", target)]:
        if form == "csv":
            table.to_csv(folder / f"{name}.csv", index=False)
            continue
        (folder / f"{name}.parquet").mkdir()
        for start in range(0, n_rows, 50_000):
            table[start : start + 50_000].to_parquet(folder / f"{name}.parquet/{start:09}.parquet")
    return folder, truth


def run_contest(folder, truth, arguments, baseline, form="csv"):
    def error(folder):
        predictions = getattr(pd, f"read_{form}")(folder / f"predictions.{form}")
        return np.mean(predictions["prediction"] != truth)

    ours = command(f"run {arguments} --out out", folder)
    others = {"a script: cross-validate, fit, predict": script(baseline, folder)}
    return Contest(
        lambda: ours()._replace(result=folder / "out"), others, error, "error rate", 0.01, goal=None
    )


@register(
    "commands",
    "start",
    {
        "import covshift_nb": ("import covshift_nb", "import sklearn"),
        "import every public name": (
            "from covshift_nb import *",
            "import pandas, sklearn.ensemble",
        ),
    },
)
def start(ours, baseline):
    return Contest(script(ours), {baseline: script(baseline)}, goal=None)


@register("commands", "start", {"covshift --help": ()})
def show_help():
    return Contest(command("--help"), {"import typer": script("import typer")}, goal=None)


@register("commands", "demo", {"built in": ()})
def demo():
    libraries = "import pandas, sklearn.ensemble, matplotlib.figure"
    return Contest(command("demo"), {"importing its libraries": script(libraries)}, goal=None)


@register(
    "commands",
    "run",
    {
        "CSV, 288 × 9": (288, 9, "csv"),
        "CSV, 18,900 × 19": (18_900, 19, "csv"),
        "Parquet folders, 180,000 × 10": (180_000, 10, "parquet"),
    },
)
def run(n_rows, n_columns, form):
    names = [f"train.{form}", f"target.{form}"]
    baseline = PLAIN_RUN.format(form=form, names=names)
    arguments = f"{' '.join(names)} --label label"
    return run_contest(*save_tables(n_rows, n_columns, form), arguments, baseline, form)


@register("commands", "run", {"svmlight, 2,000 × 20,000": ()})
def run_sparse():
    folder, generator = new_folder(), np.random.default_rng(0)
    y = np.arange(2000) % 2
    for name, exponent in [("train", 1.1), ("target", 1.15)]:
        words = generator.zipf(exponent, (2000, 80)) % 19_000
        words[:, :8] = 19_000 + generator.integers(600, size=(2000, 8)) + 400 * y[:, None]
        counts = np.ones(words.size), (np.repeat(np.arange(2000), 80), words.ravel())
        dump_svmlight_file(sparse.csr_matrix(counts), y, str(folder / f"{name}.svm"))
    return run_contest(folder, y, "train.svm target.svm", PLAIN_SPARSE_RUN)


@register("commands", "diagnose", {"CSV, 288 × 9": (288, 9), "CSV, 45,000 × 20": (45_000, 20)})
def diagnose(n_rows, n_columns):
    folder, _ = save_tables(n_rows, n_columns)
    ours = command("diagnose train.csv target.csv --out out", folder)
    return Contest(ours, {"a script: KS tests": script(PLAIN_DIAGNOSE, folder)}, goal=None)


@register("commands", "select", {"CSV, 450 × 2,000": (450, 2000), "CSV, 45,000 × 20": (45_000, 20)})
def select(n_rows, n_columns):
    folder, _ = save_tables(n_rows, n_columns)
    ours = command("select train.csv --label label --out out", folder)
    return Contest(ours, {"a script: SelectFdr": script(PLAIN_SELECT, folder)}, goal=None)


@register("commands", "reproduce", {"landmine --quick": ()} if is_available("landmine") else {})
def reproduce():
    return Contest(command("reproduce landmine --quick --jobs 1 --offline --out out"), goal=None)


@register(
    "commands",
    "reading a file",
    {
        "CSV, 108,000 × 18": (108_000, 18, "csv"),
        "CSV, 225 × 4,000": (225, 4000, "csv"),
        "Parquet, 405,000 × 24": (405_000, 24, "parquet"),
        "Excel, 1,800 × 20": (1800, 20, "xlsx"),
    },
)
def read(n_rows, n_columns, form):
    path, table = new_folder() / f"train.{form}", customers(n_rows, n_columns, 0)
    kind, options = ("excel", {"engine": "calamine"}) if form == "xlsx" else (form, {})
    getattr(table, f"to_{kind}")(path, index=False)
    others = {f"pandas read_{kind}": lambda: getattr(pd, f"read_{kind}")(path, **options)}
    return Contest(lambda: read_inputs(path, label="x1"), others, goal=None)
