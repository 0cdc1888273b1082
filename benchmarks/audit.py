"""`audit` beside Aequitas and Fairlearn, on the same rows. Only ours computes intervals.

python benchmarks/audit.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers

SCRIPT = Path(__file__).parent / "peer_scripts" / "audit.py"


def decisions(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    values = {
        "race": ["Asian", "Black", "Hispanic", "Native", "White", "Other"],
        "sex": ["Female", "Male"],
        "age": ["young", "middle", "older", "senior"],
    }
    frame = pd.DataFrame({name: rng.choice(among, rows) for name, among in values.items()})
    frame["qualified"] = (rng.random(rows) < 0.4).astype(int)
    chance = 0.15 + 0.5 * frame["qualified"] - 0.05 * (frame["race"] == "Black")
    return frame.assign(hired=(rng.random(rows) < chance).astype(int))


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "decisions.parquet"
        decisions(rows).to_parquet(path)
        tools = ("fairkeep", "aequitas", "fairlearn")
        found = {name: peers.run(name, SCRIPT, name, path) for name in tools}
    ours = found["fairkeep"]
    for name, result in found.items():
        for group, rates in result["rates"].items():
            if not np.allclose(rates, ours["rates"][group], rtol=0, atol=1e-9):
                sys.exit(f"{name} disagrees about {group}: {rates} against {ours['rates'][group]}")
        print(
            f"audit, {rows:,} rows, {name}: {result['seconds']:.3f} s, "
            f"{result['seconds'] / ours['seconds']:.1f}× ours, {result['peak_gb']:.2f} GB; "
            f"{len(result['rates'])} groups agree"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
