"""Simulates four weeks of a reweighed hiring model. In the third, B's test scores fall."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

from fairkeep.fairness import reweighing_weights
from fairkeep.simulation import Model, World, day_log

history = World().applicants(20_000, np.random.default_rng(5))
model = Model.trained(history, reweighing_weights(history["group"], history["qualified"]))

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
for number in range(28):
    day = date(2026, 3, 1) + timedelta(days=number)
    world = World(test_drop=0.35 if number >= 14 else 0)
    day_log(world, model, day, 3000).to_csv(logs / f"{day}.csv", index=False)
