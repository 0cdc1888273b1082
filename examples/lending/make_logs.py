"""Simulates a year of loans. Only approved ones have an outcome, and it takes 90 days.

From July, a new payroll provider under-reports the income of ethnicity B.
"""

from pathlib import Path

import numpy as np
import pandas as pd

N = 120_000
rng = np.random.default_rng(1)
decided = pd.Timestamp("2025-01-01 12:00Z") + pd.to_timedelta(rng.uniform(0, 364, N), "D")
in_b = rng.random(N) < 0.3
means = rng.normal(size=N)
debt_ratio = rng.beta(2, 5, N)
reported = means + rng.normal(0, 0.4, N) - 0.6 * (in_b & (decided.month >= 7))
score = 1 / (1 + np.exp(-(1.5 * reported - 3 * debt_ratio + 2.2)))
approved = score >= 0.8
repaid = rng.random(N) < 1 / (1 + np.exp(-(1.7 * means - 3 * debt_ratio + 2.2)))

applications = pd.DataFrame(
    {
        "application": [f"A{number:06}" for number in range(N)],
        "customer": [f"C{number:06}" for number in range(N)],
        "decided_at": decided,
        "product": rng.choice(["car", "personal"], N),
        "ethnicity": np.where(in_b, "B", "A"),
        "age": rng.integers(18, 80, N),
        "income": (50_000 * np.exp(0.4 * reported)).round(),
        "debt_ratio": debt_ratio.round(3),
        "score": score.round(4),
        "status": np.where(approved, "approved", "declined"),
    }
)
known = approved & (decided < pd.Timestamp("2025-10-03 00:00Z"))
repayments = applications.loc[known, ["application"]].assign(
    repaid=np.where(repaid[known], "yes", "no")
)

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
applications.to_parquet(logs / "applications.parquet")
repayments.to_csv(logs / "repayments.csv", index=False)
