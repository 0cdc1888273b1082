import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

EXAMPLE = Path(__file__).parents[1] / "examples" / "bank-marketing"


def test_the_replay_ends_with_a_repair_that_was_worth_having(shared_data, tmp_path):
    folder = tmp_path / "project" / "examples" / EXAMPLE.name
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".fairkeep", "logs"))
    name = Path("bank-marketing") / "bank-additional-full.csv.gz"
    shortened = tmp_path / "shared" / "data" / name
    shortened.parent.mkdir(parents=True)
    pd.read_csv(shared_data / name, sep=";", nrows=38_000).to_csv(shortened, sep=";", index=False)
    printed = subprocess.check_output([sys.executable, "replay.py"], cwd=folder, text=True)
    worth = re.findall(r"^  (\S+) .* ratio (\S+) +value +(\S+)", printed, re.M)
    (_, old_ratio, old_value), (change, ratio, value) = worth[:2]
    assert change == "offers-c1"
    assert float(ratio) > float(old_ratio) + 0.2
    assert float(value) > float(old_value)
