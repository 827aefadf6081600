"""Monitoring, a few labels and saved models, beside NannyML, Evidently and ppi-python.

Those pin other versions of our dependencies, so they run in the interpreters that `RIVALS_PYTHON`
(NannyML and ppi-python) and `EVIDENTLY_PYTHON` name. Their time leaves out their imports.
"""

import os
import subprocess

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import covshift_nb as cs
from tools.breadth.cases_assess import described, linear, problem
from tools.breadth.cases_commands import PLAIN_RUN, command, new_folder, save_tables, script
from tools.breadth.contest import Contest, Measured, register

TIMED = """import re, time, warnings, numpy, pandas
warnings.simplefilter("ignore")
reference, log = (pandas.read_csv(f"{{name}}.csv") for name in ("reference", "log"))
features = [name for name in reference if name.startswith("x")]
{job}
def resident(field):
    return int(re.findall(field + r":\\s+(\\d+)", open("/proc/self/status").read())[0]) / 1024
before, times = resident("VmRSS"), []
while len(times) < 2 and sum(times) < 3:
    start, result = time.perf_counter(), job()
    times.append(time.perf_counter() - start)
numpy.save("result.npy", result)
print(min(times), resident("VmHWM") - before)
"""
NANNYML = """import nannyml
reference, log = (table.assign(said=1 * (table["p"] > 0.5)) for table in (reference, log))
def job():
    size = {"chunk_size": int((log["period"] == 0).sum())}
    if features:
        nannyml.UnivariateDriftCalculator(features, **size).fit(reference).calculate(log)
        nannyml.DomainClassifierCalculator(features, **size).fit(reference).calculate(log)
    names = {"y_true": "y", "y_pred": "said", "y_pred_proba": "p"}
    names["problem_type"] = "classification_binary"
    model = nannyml.CBPE(["accuracy", "roc_auc"], **names, **size)
    found = model.fit(reference).estimate(log).filter(period="analysis").to_df()
    return found["accuracy", "value"].to_numpy(float)
"""
EVIDENTLY = """from evidently import Report
from evidently.presets import DataDriftPreset
def job():
    for _, rows in log.groupby("period"):
        Report([DataDriftPreset()]).run(rows[features], reference[features])
    return 0
"""
PPI = """from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
def job():
    known, guess = log["y"].notna().to_numpy(), numpy.maximum(log["p"], 1 - log["p"]).to_numpy()
    rows = 1.0 * ((log["p"] > 0.5) == log["y"]).to_numpy()[known], guess[known], guess[~known]
    ppi_mean_ci(*rows)
    return ppi_mean_pointestimate(*rows)
"""


def elsewhere(name, variable, job, folder):
    """A contender that runs in another interpreter; none if no such interpreter is named."""

    def call():
        quiet = {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1", "PYTHONPATH": ""}
        arguments = [os.environ[variable], "-c", TIMED.format(job=job)]
        options = {"cwd": folder, "env": os.environ | quiet, "capture_output": True, "check": True}
        printed = subprocess.run(arguments, **options).stdout.split()
        return Measured(np.load(folder / "result.npy"), *map(float, printed[-2:]))

    return {name: call} if variable in os.environ else {}


def scored_log(n_rows, n_columns, n_periods=12, n_labels=0):
    """A reference, a log, its true accuracy in each period, and a folder with both as files."""
    generator = np.random.default_rng([n_rows, n_columns, 5])

    def draw(size, period):
        rows = generator.normal(0.03 * period, 1 - 0.02 * period, (size, max(n_columns, 2)))
        odds = 1.5 * rows[:, 0] - rows[:, 1]
        table = pd.DataFrame(rows[:, :n_columns]).add_prefix("x").assign(p=expit(0.8 * odds))
        return table.assign(y=1 * (generator.random(size) < expit(odds)), period=period)

    reference = draw(2 * n_rows, 0).drop(columns="period")
    log = pd.concat([draw(n_rows, period) for period in range(n_periods)], ignore_index=True)
    truth = ((log["p"] > 0.5) == log["y"]).groupby(log["period"]).mean().to_numpy()
    log, folder = log.assign(y=log["y"][:n_labels]), new_folder()
    reference.to_csv(folder / "reference.csv", index=False)
    log.to_csv(folder / "log.csv", index=False)
    return reference, log, truth, folder


def distance_from(truth):
    def error(values):
        return np.abs(np.asarray(values) - truth).mean()

    return {"error": error, "measure": "distance from the true accuracy", "tie": 0.005}


@register(
    "production",
    "monitor",
    {
        "12 periods of 9,000, no features": (9000, 0, 2.0),
        "12 periods of 9,000 × 11": (9000, 11, 5.0),
        "12 periods of 800 × 5": (800, 5, 2.0),
    },
)
def monitor(n_rows, n_columns, goal):
    reference, log, truth, folder = scored_log(n_rows, n_columns)
    return Contest(
        lambda: cs.monitor(reference, log, label="y", probability="p", by="period").table[
            "accuracy"
        ],
        elsewhere("NannyML", "RIVALS_PYTHON", NANNYML, folder),
        goal=goal,
        **distance_from(truth),
    )


@register("production", "monitor, for drift alone", {"12 periods of 4,000 × 9": (4000, 9)})
def drift(n_rows, n_columns):
    reference, log, _, folder = scored_log(n_rows, n_columns)
    return Contest(
        lambda: cs.monitor(reference, log, label="y", probability="p", by="period"),
        elsewhere("Evidently", "EVIDENTLY_PYTHON", EVIDENTLY, folder),
    )


@register("production", "estimate_score with 100 labels", {"3,500 × 7": (3500, 7)})
def few_labels(n_rows, n_columns):
    reference, log, _, folder = scored_log(n_rows, n_columns, 1)
    X, X_target = (table.filter(like="x") for table in (reference, log))
    model = LogisticRegression().fit(X[:n_rows], reference["y"][:n_rows])
    y_target = 1.0 * (np.random.default_rng(6).random(n_rows) < expit(logit(log["p"]) / 0.8))
    log = log.assign(p=model.predict_proba(X_target)[:, 1], y=y_target[:100])
    log.to_csv(folder / "log.csv", index=False)
    held, options = (X[n_rows:], reference["y"][n_rows:]), {"y_target": log["y"], "cv": "prefit"}
    return Contest(
        lambda: cs.estimate_score(model, *held, X_target=X_target, **options).value,
        elsewhere("ppi-python", "RIVALS_PYTHON", PPI, folder),
        **distance_from(model.score(X_target, y_target)),
    )


@register("production", "estimate_mean", described(("frame", 2500, 8)))
def estimate_mean(*shape):
    data = problem(*shape)
    return Contest(
        lambda: cs.estimate_mean(data.y, data.X, X_target=data.X_target),
        {
            "a regression's mean": lambda: (
                linear("frame", False).fit(*data[:2]).predict(data.X_target)
            )
        },
        goal=None,
    )


@register("production", "load_analysis", described(("frame", 6000, 8)))
def load_analysis(*shape):
    data, folder = problem(*shape, classes=True), new_folder()
    cs.analyse(data.X, data.y, X_target=data.X_target).save(folder)
    return Contest(
        lambda: cs.load_analysis(folder).predict(data.X_target),
        {"analyse again": lambda: cs.analyse(data.X, data.y, X_target=data.X_target)},
        goal=None,
    )


@register("commands", "monitor", {"CSV, 12 periods of 3,000 × 8": (3000, 8)})
def monitor_command(*shape):
    folder, options = scored_log(*shape)[3], "--label y --probability p --by period --out out"
    libraries = script("import pandas, sklearn.ensemble, matplotlib.figure")
    ours = command(f"monitor reference.csv log.csv {options}", folder)
    return Contest(ours, {"importing its libraries": libraries}, goal=None)


@register("commands", "predict", {"CSV, 5,000 × 12": (5000, 12)})
def predict_command(*shape):
    folder, _ = save_tables(*shape)
    command("run train.csv target.csv --label label --out run --save model", folder)()
    baseline = script(PLAIN_RUN.format(form="csv", names=["train.csv", "target.csv"]), folder)
    others = {"a script: cross-validate, fit, predict": baseline}
    return Contest(command("predict model target.csv --out out", folder), others, goal=None)


@register(
    "learners",
    "IntegratedClassifier.fit, self-tuned",
    described(("float64", 2500, 15), ("sparse", 1500, 20_000)),
)
def self_tuned(*shape):
    X, y, X_target, *_ = problem(*shape, classes=True)
    return Contest(
        lambda: cs.IntegratedClassifier().fit(X, y, X_target=X_target),
        {"LogisticRegressionCV": lambda: LogisticRegressionCV(scoring="neg_log_loss").fit(X, y)},
        goal=None,
    )
