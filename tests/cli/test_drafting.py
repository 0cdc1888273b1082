import tomllib
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fairkeep.cli.init import init
from fairkeep.fairness.errors import FairkeepError
from fairkeep.settings import load_settings
from fairkeep.storage.ingest.sources import ingest
from fairkeep.storage.store import open_store

FILE = "logs/hiring-2026-03-14.csv"
HEADER = 'Applicant ID;Birth date;Decided at;Sex;Age;Score;Hired;O\'Brien "x"\n'


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FAIRKEEP_CONFIG", raising=False)
    rows = [
        f"A-{n};1990-01-02;{n % 14 + 1}/03/2026;{'FM'[n % 2]};{20 + n};0,{n};{'YYN'[n % 3]};b\n"
        for n in range(30)
    ]
    Path("logs").mkdir()
    Path(FILE).write_text(HEADER + "".join(rows))


def run(*arguments):
    return CliRunner().invoke(init, arguments, catch_exceptions=False).output


def draft():
    [(name, table)] = tomllib.loads(Path("fairkeep.toml").read_text())["monitors"].items()
    return name, table


def test_one_command_gives_settings_that_ingest():
    shown = run(FILE, "--favorable", "Y", "--feature", 'o\'brien "x"')
    assert draft() == (
        "hiring",
        {
            "logs": "logs/hiring-*.csv",
            "id": "Applicant ID",
            "time": "Decided at",
            "date_format": "%d/%m/%Y",
            "groups": ["Sex", "Age"],
            "bands": {"Age": [40]},
            "decision": {"column": "Hired", "favorable": ["Y"]},
            "score": "Score",
            "features": ['O\'Brien "x"'],
        },
    )
    assert "A-1" not in shown
    monitor = load_settings().monitor("hiring")
    with open_store(monitor) as con:
        assert ingest(con, monitor, today=date(2026, 3, 14)).added == 30


def test_the_favorable_value_is_never_guessed():
    assert 'add: favorable = "Y" or "N"' in run(FILE)
    with pytest.raises(FairkeepError, match="favorable is required"):
        load_settings()


def test_nor_is_it_guessed_that_a_high_score_is_favorable():
    Path(FILE).write_text(Path(FILE).read_text().replace("Hired", "Band"))
    assert "Fill in decision" in run("logs")
    assert not {"score", "decision"} & set(draft()[1])


def test_an_existing_file_is_left_alone():
    Path("fairkeep.toml").write_text("mine")
    with pytest.raises(FairkeepError, match="exists"):
        run(FILE, "--favorable", "Y")
    assert Path("fairkeep.toml").read_text() == "mine"


def test_paths_are_relative_to_the_settings():
    Path("elsewhere").mkdir()
    run(FILE, "--favorable", "Y", "--config", "elsewhere/f.toml")
    assert load_settings("elsewhere/f.toml").monitor("hiring").logs == ("../logs/hiring-*.csv",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--favorable", "offer"], "choose from 'N', 'Y'"),
        (["--group", "Sexx"], "did you mean 'Sex'"),
        (["--favorable", "Y", "--name", "a b"], "rename the monitor"),
    ],
)
def test_a_wrong_option_writes_nothing(options, message):
    with pytest.raises(FairkeepError, match=message):
        run(FILE, *options)
    assert not Path("fairkeep.toml").exists()


def drafted(columns, *arguments):
    """The settings drafted from 60 rows that repeat these values, and their text."""
    rows = {name: np.resize(values, 60) for name, values in columns.items()}
    pd.DataFrame({"id": range(60), "date": "2026-03-14", **rows}).to_csv("a.csv", index=False)
    run("a.csv", *arguments)
    return draft()[1], Path("fairkeep.toml").read_text()


def test_a_funnel_is_drafted_in_its_order_and_ingests():
    table, _ = drafted(
        {
            "Offer": ["yes", "no", "", "", ""],
            "Phone screen": ["pass", "pass", "pass", "fail", "pending"],
            "Interviewer": ["Ann", "Bo"],
            "sex": ["F", "M"],
            "Req ID": ["R1", "R2", "R3"],
        },
        *("--favorable", "pass", "--favorable", "yes"),
    )
    assert [(stage["column"], stage["favorable"]) for stage in table["stages"]] == [
        ("Phone screen", ["pass"]),
        ("Offer", ["yes"]),
    ]
    assert table["segment"] == "Req ID"
    monitor = load_settings().monitor("a")
    with open_store(monitor) as con:
        assert ingest(con, monitor, today=date(2026, 4, 1)).added == 60


LENDER = {"last_name": ["Diaz", "Lee"], "ZIP": ["02134", "60615"], "apr": [5.5, 6, 7.25]}


def test_a_lender_with_no_race_column_gets_bisg_and_its_price():
    table, _ = drafted(LENDER, "--favorable", "low")
    assert table["bisg"] == {"surname": "last_name", "zip": "ZIP"}
    assert table["amount"] == {"column": "apr", "favorable": "low"}
    assert load_settings().monitor("a").groups == ("race",)


def test_probabilities_are_preferred_and_a_price_beside_a_decision_is_only_suggested():
    shares = {"prWhite": [0.1, 0.5, 0.8], "p_black": [0.9, 0.5, 0.2], "tract_asian": [1, 2, 3]}
    table, text = drafted(LENDER | shares | {"approved": ["Y", "N"]}, "--favorable", "Y")
    assert table["probabilities"] == {"race": {"White": "prWhite", "Black": "p_black"}}
    assert "# bisg = " in text
    assert '# amount = { column = "apr"' in text


def test_a_rank_needs_its_cutoff():
    table, text = drafted({"rank": range(1, 7), "race": ["White", "Black"], "requisition": [1, 2]})
    assert (table["score"], table["segment"]) == ("rank", "requisition")
    assert "# cutoff = { at_most" in text
    assert '# reference = { race = "White" }' in text
