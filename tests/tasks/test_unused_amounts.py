from datetime import date

import numpy as np
import pandas as pd
import pytest

from fairkeep.flows.pipeline import run_monitors

SETTINGS = """
[monitors.pay]
logs = "log.csv"
time = "day"
groups = ["sex"]
amount = { column = "pay", favorable = "high", controls = ["grade"] }
"""


@pytest.mark.parametrize(("lacking", "state"), [(20, "within"), (600, "inconclusive")])
def test_a_monitor_that_leaves_out_many_amounts_is_not_within(configure, tmp_path, lacking, state):
    rng, n = np.random.default_rng(0), 4000
    log = pd.DataFrame({"day": "2026-03-01", "sex": rng.choice(["F", "M"], n)})
    log = log.assign(pay=rng.normal(50, 5, n), grade=rng.integers(1, 5, n).astype(float))
    log.loc[:lacking, "grade"] = np.nan
    log.to_csv(tmp_path / "log.csv", index=False)
    [night] = run_monitors(configure(SETTINGS), date(2026, 3, 1))
    assert night.status.state == state
