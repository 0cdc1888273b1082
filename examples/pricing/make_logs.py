"""Simulates mortgages with no race column, only each applicant's probabilities.

From March, Black borrowers pay a quarter of a point more than their credit explains.
"""

from pathlib import Path

import numpy as np
import pandas as pd

N = 60_000
rng = np.random.default_rng(3)
days = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 90, N), "D")
chances = rng.dirichlet([0.6, 0.2, 0.2], N)
race = (chances.cumsum(axis=1) < rng.random((N, 1))).sum(axis=1)
fico = rng.normal(730 - 12 * (race > 0), 45).clip(500, 850).round()
ltv = rng.uniform(50, 97, N).round()
action = np.where(fico + rng.normal(0, 30, N) > 660, "approved", "denied")
action = np.where(rng.random(N) < 0.05, "withdrawn", action)
markup = 0.25 * ((race == 1) & (days >= "2026-03-01"))
rate = 6.5 - 0.006 * (fico - 730) + 0.01 * (ltv - 75) + markup + rng.normal(0, 0.25, N)

log = pd.DataFrame(
    {
        "application": range(N),
        "decided_on": days,
        "purpose": rng.choice(["purchase", "refinance"], N, p=[0.8, 0.2]),
        **dict(zip(["p_white", "p_black", "p_hispanic"], chances.round(4).T, strict=True)),
        "fico": fico,
        "ltv": ltv,
        "action": action,
        "rate": np.where(action == "approved", rate.round(3), np.nan),
    }
)

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
log.to_parquet(logs / "applications.parquet")
