import subprocess
import sys
from pathlib import Path

from support import FAIRKEEP, command


def test_a_few_kills_lose_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    done = subprocess.run([sys.executable, script, "4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 kills, 0 ended in another state" in done.stdout


def test_two_runs_at_once_double_nothing(employer, receiver):
    employer.work(7)
    employer.work(10, n=4000, test_drop=0.35)
    run = [FAIRKEEP, "run", "--as-of", str(employer.day)]
    both = [subprocess.Popen(run, cwd=employer.folder) for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    assert receiver.events == ["alarm", "proposed"]
    assert list(employer.record.changes) == ["hiring-c1"]
    assert command("verify", cwd=employer.folder).returncode == 0
