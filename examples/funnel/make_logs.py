"""Simulates two exports of an employer's applications. Each stage takes a week, and is blank until
then, so the second export fills in the first. From February, interviews go against women.
"""

from pathlib import Path

import numpy as np
import pandas as pd

N = 40_000
rng = np.random.default_rng(4)
day = rng.integers(0, 90, N)
applied = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
sex = rng.choice(["female", "male"], N)
marked_down = (sex == "female") & (applied >= "2026-02-01")
screen = np.where(rng.random(N) < 0.5, "pass", "fail")
interview = np.where(rng.random(N) < 0.5 - 0.2 * marked_down, "pass", "fail")
interview = np.where(rng.random(N) < 0.04, "withdrew", interview)
log = pd.DataFrame(
    {
        "application": range(N),
        "applied_on": applied,
        "requisition": [f"R{number:04}" for number in 8 * day + rng.integers(0, 80, N)],
        "sex": sex,
        "screen": screen,
        "interview": np.where(screen == "pass", interview, ""),
        "offer": np.where(
            (screen == "pass") & (interview == "pass"), rng.choice(["yes", "no"], N), ""
        ),
    }
)

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
for exported in ("2026-02-15", "2026-03-31"):
    export, age = log.copy(), (pd.Timestamp(exported) - applied).days
    for weeks, stage in enumerate(["screen", "interview", "offer"]):
        export.loc[age < 7 * weeks, stage] = ""
    export[age >= 0].to_csv(logs / f"{exported}.csv", index=False)
