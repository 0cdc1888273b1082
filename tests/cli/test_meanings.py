"""What a value means is given, or is the field's own word. It is never guessed."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def of(team, *values, n=2000):
    return team.log(1, n).assign(g=np.resize(values, n))


def test_several_other_values_stop_the_first_run_once(team, receiver):
    log = team.log(10, rates=(0.4, 0.2)).replace({"yes": "approved", "no": "denied"})
    log.loc[team.some((log.g == "A") & (log.d == "approved"), 0.5), "d"] = "auto_approved"
    log.loc[::10, "d"] = "Withdrew"
    team.put("a.csv", log)
    team.configure(decision='{ column = "d", favorable = "approved" }')
    assert "They are 'Withdrew', 'auto_approved', 'denied'" in team.failure(9)
    assert team.status()["rows"] == 0

    team.configure(
        decision='{ column = "d", favorable = ["approved", "auto_approved"], ignore = "Withdrew" }'
    )
    status = team.run(9)
    assert (status["state"], status["rows"], status["feed"]["ignored"]) == ("breached", 9000, 1000)
    team.put("b.csv", team.log([10]).assign(d=["Active"] * 10 + ["denied"] * 990))
    assert team.run(10)["rows"] == 9990
    assert "logs/b.csv:2: d has a new value" in team.call("quarantine", "m").stdout
    assert "'Active'" in team.printed


def test_a_third_value_beside_yes_and_no_is_named_on_a_first_run(team):
    team.put("a.csv", team.log(1).assign(d=np.resize(["yes", "no", "pending"], 1000)))
    assert "The new values are 'pending'" in team.failure(0)


def test_audit_asks_too_and_takes_the_answer(team):
    log = team.log(1).assign(d=np.resize(["yes", "Rejected", "Withdrew", "Active"], 1000))
    asked = team.on_file("audit", log)
    assert (asked.exit_code, "'Active', 'Rejected', 'Withdrew'" in asked.stderr) == (2, True)
    found = team.audit(
        log, "--unfavorable", "rejected", "--ignore", "Withdrew", "--ignore", "Active"
    )
    assert [found[key] for key in ("rows", "selected", "ignored", "undecided")] == [
        500,
        250,
        500,
        0,
    ]


def test_an_outcomes_other_values_are_asked_about(team):
    team.put("a.csv", team.log(1).assign(y=np.resize(["repaid", "default", "current"], 1000)))
    team.configure(outcome='{ column = "y", favorable = "repaid" }')
    assert "'current', 'default'" in team.failure(0)
    team.configure(outcome='{ column = "y", favorable = "repaid", ignore = "current" }')
    [group, _] = team.run(0)["measurement"]["groups"]
    assert group["base_rate"]["value"] == pytest.approx(0.5, abs=0.05)


def test_an_ignored_row_is_not_a_persons_first_decision(team):
    log = team.log(2, rates=(0.4, 0.1)).assign(p=lambda log: log.index % 1000)
    team.put("a.csv", log.assign(d=log.d.mask(log.index < 1000, "Active")))
    team.configure(person='"p"', decision='{ column = "d", favorable = "yes", ignore = "Active" }')
    assert team.run(1)["state"] == "breached"


def test_a_blank_means_no_where_the_settings_say_so(team):
    log = team.log(2)
    ticks, selected = log.replace("no", None), (log.d == "yes").sum()
    assert 'list "" as unfavorable' in team.on_file("audit", ticks).stderr
    assert team.audit(ticks, "--unfavorable", "") == team.audit(log)
    team.put("a.csv", ticks[:1000])
    team.put("b.parquet", ticks[1000:].to_parquet())
    team.configure(decision='{ column = "d", favorable = "yes", unfavorable = "" }')
    found = team.run(1)["measurement"]
    assert (found["rows"], found["selected"]) == (2000, selected)


def test_which_end_of_a_score_is_favorable_is_asked(team):
    log = team.log(3)
    log["rate"] = team.rng.normal(5, 1, len(log)) + (log.g == "B")
    assert "low or high" in team.on_file("audit", log, "--score", "rate").stderr
    found = team.audit(log, "--score", "rate", "--favorable", "low")
    assert found["checks"][0]["worst"]["group"]["by"] == {"g": "B"}
    law = team.on_file("audit", log, "--score", "rate", "--local-law-144")
    assert "the share above the median" in law.stdout

    team.put("a.csv", log)
    team.configure(decision=None, score='"rate"')
    assert 'favorable = "low" or "high"' in team.failure(2)
    team.configure(decision=None, score='"rate"', favorable='"low"')
    assert team.run(2)["alarm"]["summary"].startswith("The selection rate of g B")


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        (
            ["White", "Asian", "Race Not Available", "Free Form Text Only"],
            {"Asian": 500, "White": 500},
        ),
        (
            ["Male", "Female", "I don’t wish to answer", "Decline To Self Identify"],
            {"Female": 500, "Male": 500},
        ),
        (["M", "M", "M", "Male", "F", "Female", "woman", "f"], {"Female": 1000, "Male": 1000}),
        (["Asian;White", "White; Asian", "Black", "Black"], {"Asian;White": 1000, "Black": 1000}),
        (
            ["Hispanic or Latino", "Not Hispanic or Latino"],
            {"Hispanic or Latino": 1000, "Not Hispanic or Latino": 1000},
        ),
        (
            ["I am not a protected veteran", "Not listed", "Undeclared", "I do not want to answer"],
            {"I am not a protected veteran": 500, "Not listed": 500},
        ),
    ],
)
def test_the_fields_words_for_groups(team, values, sizes):
    team.put("a.csv", log := of(team, *values))
    team.run(0)
    assert team.sizes() == team.audited_sizes(log) == sizes


def test_ranges_of_age_fall_in_the_band_that_holds_them(team):
    ages = ["<25", "25-34", "35 to 44 years", "55-64", "65–74", ">74", "8888", "61 or younger"]
    team.put("a.csv", log := of(team, *ages))
    team.configure(bands="{ g = [62] }")
    team.run(0)
    assert (
        team.sizes()
        == team.audited_sizes(log, "--band", "g=62")
        == {"under 62": 1000, "62 and over": 500}
    )


@pytest.mark.parametrize(
    ("columns", "known"),
    [
        (
            {
                "derived_race": ["White", "Asian", "Joint", "Race Not Available"],
                "applicant_race-1": [5],
            },
            {"White", "Asian", "Joint"},
        ),
        ({"applicant_race_1": [5, 3, 6, 7], "applicant_sex": [1, 2, 3]}, {"5", "3", "1", "2"}),
        ({"applicant_age": ["25-34", "8888", ">74"]}, {"25-34", ">74"}),
    ],
)
def test_init_recognises_a_hmda_register(team, columns, known):
    columns = {"activity_year": [2025], "lei": ["X"], "action_taken": range(1, 9), **columns}
    register = pd.DataFrame(
        {name: team.rng.choice(values, 4000) for name, values in columns.items()}
    )
    team.put("lar.csv", register.assign(census_tract=[f"T{n}" for n in range(4000)]))
    Path("fairkeep.toml").unlink()
    assert "Check it, then" in team.call("init", "logs", "--name", "m").stdout
    found = team.run(0)["measurement"]
    actions = register.action_taken
    assert (found["rows"], found["selected"]) == ((actions <= 3).sum(), (actions <= 2).sum())
    assert {name for name in team.sizes() if " " not in name} == known


def test_init_lists_the_values_that_it_will_not_guess(team):
    team.put("a.csv", team.log(1).assign(d=np.resize(["Hired", "Rejected", "Withdrew"], 1000)))
    usual = ["init", "logs", "--decision", "d", "--favorable", "Hired", "--group", "g", "--config"]
    assert 'unfavorable or ignore: "Rejected", "Withdrew"' in team.call(*usual, "a").stdout
    assert "Check it" in team.call(*usual, "b", "--ignore", "Withdrew").stdout
    [monitor] = tomllib.loads(Path("b").read_text())["monitors"].values()
    assert monitor["decision"] == {"column": "d", "favorable": ["Hired"], "ignore": ["Withdrew"]}
