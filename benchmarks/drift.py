"""The drift step beside Evidently on all rows: two windows of a million rows, ten features.

Ours starts from the store, and so includes drawing its samples. Neither includes imports.

    python benchmarks/drift.py [ROWS]
"""

import sys
import tempfile
from datetime import date
from pathlib import Path

import evidently
import numpy as np
import pandas as pd
from evidently.presets import DataDriftPreset
from ingest import load, measure, show

from fairkeep.settings import load_settings
from fairkeep.storage.figures import Window
from fairkeep.storage.store import open_store
from fairkeep.tasks import drift

FEATURES = [f"x{number}" for number in range(10)]
PLANTED = {"x1": 0.15, "x4": 0.3, "x7": 1.0}
DAYS = (date(2026, 1, 1), date(2026, 2, 1))
SETTINGS = f"""[monitors.bench]
logs = "*.parquet"
id = "id"
time = "day"
groups = ["group"]
features = {FEATURES}
decision = {{ column = "hired", favorable = true }}
"""


def require_planted(flagged: set[str]) -> None:
    if flagged != set(PLANTED):
        sys.exit(f"flagged {sorted(flagged)}, but the shifts are in {sorted(PLANTED)}")


def ours(folder: Path) -> None:
    monitor = load_settings(folder / "fairkeep.toml").monitor("bench")
    with open_store(monitor) as con:
        then, now = (drift.Sample.load(con, monitor, Window(day, day)) for day in DAYS)
    found, _ = drift.measure_drift((then, now))
    require_planted({column.column for column in found.columns if column.drifted})


def on_all_rows(folder: Path) -> None:
    then, now = (pd.read_parquet(folder / f"{day}.parquet", columns=FEATURES) for day in DAYS)
    metrics = evidently.Report([DataDriftPreset()]).run(now, then).dict()["metrics"]
    columns = [each for each in metrics if "column" in each["config"]]
    require_planted(
        {c["config"]["column"] for c in columns if c["value"] >= c["config"]["threshold"]}
    )


def main(rows: int) -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "fairkeep.toml").write_text(SETTINGS)
        for later, day in enumerate(DAYS):
            frame = pd.DataFrame(
                {x: rng.normal(later * PLANTED.get(x, 0), 1, rows) for x in FEATURES}
            )
            frame.assign(
                id=np.arange(rows) + later * rows,
                day=day,
                group=rng.choice(["A", "B"], rows),
                hired=rng.random(rows) < 0.3,
            ).to_parquet(folder / f"{day}.parquet")
        measure(load, folder, 2 * rows)
        theirs = measure(on_all_rows, folder)
        show(f"drift, {rows:,} rows", measure(ours, folder), "Evidently on all rows", theirs)
    print(f"both flag {', '.join(PLANTED)} and nothing else")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
