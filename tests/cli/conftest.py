"""A project that is driven through the commands alone, as a user would."""

import json
import os
from datetime import date, timedelta
from itertools import count
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fairkeep.cli.main import main

KEYS = {
    "logs": '"logs"',
    "id": '"id"',
    "time": '"t"',
    "groups": '["g"]',
    "decision": '{ column = "d", favorable = "yes" }',
    "remedies": "[]",
}


class Team:
    """The current folder, with the monitor `m`. Days are numbered from `first_day`."""

    def __init__(self):
        self.rng, self.first_day, self.clock = np.random.default_rng(1), date(2026, 1, 1), count()
        self.printed = ""
        Path("logs").mkdir()
        self.configure()

    def configure(self, **keys):
        """Each value is TOML, or None to leave a usual key out."""
        lines = [f"{key} = {value}" for key, value in (KEYS | keys).items() if value is not None]
        Path("fairkeep.toml").write_text("\n".join(["[monitors.m]", *lines]))

    def date(self, day):
        return str(self.first_day + timedelta(int(day)))

    def log(self, days, n=1000, shares=(0.65, 0.35), rates=(0.4, 0.4), tag="r"):
        """Decisions on the groups A, B and so on, for a range of days or the first so many."""
        days = range(days) if isinstance(days, int) else days
        group = self.rng.choice(len(shares), n * len(days), p=shares)
        return pd.DataFrame(
            {
                "id": [f"{tag}{day}-{k}" for day in days for k in range(n)],
                "t": np.repeat([self.date(day) for day in days], n),
                "g": np.array(list("ABCDEF"))[group],
                "d": np.where(self.rng.random(len(group)) < np.take(rates, group), "yes", "no"),
            }
        )

    def some(self, rows, share):
        return rows & (self.rng.random(len(rows)) < share)

    def put(self, name, content, fresh=False):
        """Delivers a frame, text or bytes. Unless it is `fresh`, it was written long ago."""
        path = Path("logs", name)
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if not fresh:
            os.utime(path, (written := 1_780_000_000 + next(self.clock), written))
        return path

    def call(self, *arguments):
        program = click.Command(None, callback=lambda: main(list(map(str, arguments))))
        result = CliRunner().invoke(program, catch_exceptions=False)
        self.printed += result.output
        return result

    def run(self, day=None):
        """Runs a night that must work, and gives the status."""
        result = self.call("run", *(["--as-of", self.date(day)] if day is not None else []))
        assert result.exit_code == 0, result.output
        return self.status()

    def failure(self, day):
        result = self.call("run", "--as-of", self.date(day))
        assert result.exit_code == 1, result.output
        return result.stderr

    def status(self):
        return json.loads(self.call("status", "--groups", "--json").stdout)["monitors"]["m"]

    def sizes(self):
        return sizes(self.status()["measurement"])

    def incidents(self):
        return {each["problem"]: each["summary"] for each in self.status()["incidents"]}

    def ledger(self):
        lines = Path(".fairkeep/m/ledger.jsonl").read_text().splitlines()
        return [json.loads(json.loads(line)["entry"]) for line in lines]

    def kinds(self):
        return [entry["kind"] for entry in self.ledger() if entry["kind"] != "settings"]

    def on_file(self, command, content, *options, name="file.csv"):
        """`audit` or `check`, with the usual columns unless the options name a score."""
        path = self.put(f"../{name}", content)
        usual = [] if "--score" in options else ["--decision", "d", "--favorable", "yes"]
        return self.call(command, path, "--group", "g", *usual, *options)

    def audit(self, content, *options, name="file.csv"):
        result = self.on_file("audit", content, "--json", *options, name=name)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def audited_sizes(self, content, *options, name="file.csv"):
        return sizes(self.audit(content, *options, name=name))


def sizes(measurement):
    return {" ".join(group["by"].values()): group["n"] for group in measurement["groups"]}


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Team()


@pytest.fixture(scope="session")
def new_team(tmp_path_factory):
    """For a property test, whose examples each need a project."""

    def make(patch):
        patch.chdir(tmp_path_factory.mktemp("team"))
        return Team()

    return make
