"""Stands in for a build's training step: writes two models' decisions on held-out applicants."""

from pathlib import Path

import numpy as np

from fairkeep.fairness import reweighing_weights
from fairkeep.simulation import Model, World

rng = np.random.default_rng(5)
training, held_out = World().applicants(20_000, rng), World().applicants(20_000, rng)
weights = reweighing_weights(training["group"], training["qualified"])

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
for name, model in {
    "plain": Model.trained(training),
    "reweighed": Model.trained(training, weights),
}.items():
    held_out.assign(hired=model.decide(held_out)).to_csv(logs / f"{name}.csv", index=False)
