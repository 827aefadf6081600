"""From one record per contender to one row per contest."""

import pandas as pd

from tools.breadth.contest import OURS

KEYS = ["area", "job", "input"]


def _row(records: pd.DataFrame) -> pd.Series:
    ours = records[records["contender"] == OURS].iloc[0]
    others = records[records["contender"] != OURS]
    row = {"ms": 1000 * ours["seconds"], "MiB": ours["peak_mib"], "error": ours["error"]}
    if others.empty:
        return pd.Series(row)
    # The rival is the fastest of those that are as accurate as we are, or else the most accurate.
    bar = max(ours["error"], others["error"].fillna(float("inf")).min()) + ours["tie"]
    accurate = others[others["error"].fillna(float("inf")) <= bar]
    rival = accurate.loc[accurate["seconds"].idxmin()]
    theirs = {
        "rival": rival["contender"],
        "its MiB": rival["peak_mib"],
        "its error": rival["error"],
    }
    verdict = {
        "speed-up": rival["seconds"] / ours["seconds"],
        "goal": ours["goal"],
        "as accurate": ours["error"] <= rival["error"] + ours["tie"],
        "measure": ours["measure"],
    }
    return pd.Series(row | theirs | verdict)


def tabulate(records: pd.DataFrame) -> pd.DataFrame:
    """Our time and memory in each contest, beside the one rival that counts."""
    rows = {key: _row(group) for key, group in records.groupby(KEYS, sort=False)}
    return pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(rows, names=KEYS))
