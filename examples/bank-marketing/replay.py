"""Replays a bank's calls month by month, approves each proposal, and says what it was worth."""

import json
import shutil
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairkeep.cli.main import main
from fairkeep.settings import load_settings
from fairkeep.storage.policies import load_policy

DATA = Path("../../../shared/data/bank-marketing/bank-additional-full.csv.gz")
TRAINED_UNTIL, OFFERED = "2008-06", 0.3
FEATURES = ["job", "marital", "education", "default", "housing", "loan"]


def fairkeep(*arguments: str) -> str:
    """Runs a command in this process, which spares each month the imports."""
    with redirect_stdout(StringIO()) as printed:
        try:
            main(list(arguments))
        except SystemExit as end:
            if end.code:
                raise
    return printed.getvalue()


def dated(calls: pd.DataFrame) -> pd.DataFrame:
    """The file is in order of time from May 2008, but names only months. Days are spread evenly."""
    number = pd.to_datetime(calls["month"], format="%b").dt.month
    year = 2008 + (number.diff() < 0).cumsum()
    month = pd.to_datetime({"year": year, "month": number, "day": 1})
    share = calls.groupby(month).cumcount() / calls.groupby(month)["y"].transform("size")
    day = month + pd.to_timedelta((share * 28).astype(int), unit="D")
    return calls.assign(call=calls.index, month=month.dt.strftime("%Y-%m"), day=day.dt.date)


def worth(rows: pd.DataFrame, offered: np.ndarray) -> str:
    if len(rows) < 100:
        return "too few to say"
    good, old = (rows["y"] == "yes").to_numpy(), (rows["age"] >= 40).to_numpy()
    low, high = sorted([offered[old].mean(), offered[~old].mean()])
    value = 100 * (good[offered].mean() - good.mean())
    return f"offers {offered.mean():4.0%}  ratio {low / high:.2f}  value {value:5.1f} points"


monitor = load_settings(Path("fairkeep.toml")).monitor("offers")
calls = dated(pd.read_csv(DATA, sep=";"))
history, calls = calls[calls["month"] <= TRAINED_UNTIL], calls[calls["month"] > TRAINED_UNTIL]
model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
model.fit(history[FEATURES], history["y"] == "yes")
cutoff = np.quantile(model.predict_proba(history[FEATURES])[:, 1], 1 - OFFERED)

for made in ("logs", ".fairkeep"):
    shutil.rmtree(made, ignore_errors=True)
Path("logs").mkdir()
deciders = {"original": lambda rows: model.predict_proba(rows[FEATURES])[:, 1] >= cutoff}
policy, served = None, {}
for month, rows in calls.groupby("month"):
    *_, current = deciders
    served.setdefault(current, []).append(rows)
    offered = deciders[current](rows)
    rows.assign(
        score=policy.score(rows) if policy else model.predict_proba(rows[FEATURES])[:, 1],
        offered=np.where(offered, "yes", "no"),
        policy=current,
    ).to_csv(f"logs/{month}.csv", index=False)
    status = json.loads(fairkeep("run", "--as-of", f"{month}-28", "--json"))["monitors"]["offers"]
    news = [f"open: {incident['problem']}" for incident in status["incidents"]]
    for change in (each["id"] for each in status["changes"] if each["state"] == "proposed"):
        fairkeep("approve", change, "--reason", "The replay approves every proposal.")
        policy = load_policy(monitor.policies)
        deciders[change] = policy.decide
        news.append(f"approved {change}, {policy.method}")
    print(f"{month} {len(rows):5,} calls  {worth(rows, offered)}  {'; '.join(news)}", flush=True)

states = {change["id"]: change["state"] for change in status["changes"]}
for earlier, change in zip(served, list(served)[1:], strict=False):
    rows = pd.concat(served[change])
    print(f"\n{change} ({states[change]}) decided {len(rows):,} calls. On those:")
    for name in (earlier, change):
        print(f"  {name:10} {worth(rows, deciders[name](rows))}")
