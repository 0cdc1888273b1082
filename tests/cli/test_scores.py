"""Scores that move after a monitor's first rows, in its reports and on its charts."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def published(name):
    return json.loads(Path(".fairkeep/m", name).read_text())


def reported(team, *options):
    assert team.call("report", "m", *options).exit_code == 0
    table = pd.read_csv("m-files/scores.csv", index_col="Group", float_precision="round_trip")
    return table, Path("m.html").read_text()


def shifted(team, move=lambda s: s + 3):
    """Twelve days of standard normal scores, and twelve of moved ones."""
    log = team.log(24)
    s = team.rng.normal(size=len(log)) + 0.3 * (log.d == "yes")
    return log.assign(s=s.where(log.t < team.date(12), move(s)))


@pytest.mark.parametrize(
    "move", [lambda s: s + 3, lambda s: 2e-4 + s * 1e-5, lambda s: (5 + 2 * s).round().clip(1, 10)]
)
def test_a_report_on_moved_scores_equals_the_audit(team, move):
    log = shifted(team, move)
    log["h"] = team.rng.choice(["F", "M", ""], len(log), p=[0.5, 0.45, 0.05])
    log.loc[::50, "s"], log.loc[::70, "g"] = np.nan, ""
    team.put("a.csv", log)
    team.configure(score='"s"', groups='["g", "h"]')
    team.run(23)
    options = ("--group", "h", "--score", "s", "--decision", "d", "--favorable", "yes")
    for days, rows in (((), log), (("--from", team.date(12)), log[12_000:])):
        table, page = reported(team, *days)
        groups = team.audit(rows, *options, "--local-law-144")["groups"]
        assert len(groups) == len(table) == 8
        for group in groups:
            row = table.loc[", ".join(map(" ".join, group["by"].items()))]
            assert row["Scoring rate"] == group["scoring_rate"]["value"]
            assert row["Scoring ratio"] == group["scoring_ratio"]["value"]
            assert row["Scored"] == group["scored"]
        assert "estimates from score bins" not in page
    own = rows.s[rows.g == "B"].dropna()
    assert table.loc["g B", "Scoring rate"] == (own > rows.s.median()).mean()
    lacking = ((rows.g == "") | (rows.h == "")).sum()
    assert pd.read_csv("m-files/unknown.csv", index_col=0).Decisions["g x h"] == lacking
    printed = team.on_file("audit", rows, *options, "--local-law-144").stdout
    assert f"g x h, because it is unknown: {lacking:,}" in printed
    assert f" {len(own):,} " in printed.partition("Scoring rates")[2]


def test_low_scores_stay_favorable_once_everyone_passes_the_cutoff(team):
    log = shifted(team, lambda s: s - 20)
    team.put("a.csv", log)
    team.configure(score='"s"', decision=None, cutoff="{ at_most = 0 }")
    team.run(23)
    table, _ = reported(team, "--from", team.date(12))
    late = log[12_000:]
    assert table.loc["g B", "Scoring rate"] == (late.s[late.g == "B"] < late.s.median()).mean()


def test_the_chart_and_the_nightly_ratio_follow_a_shift(team):
    log = shifted(team)
    team.put("a.csv", log)
    team.configure(score='"s"', window_days=12)
    team.run(23)
    figures, late = published("figures.json"), log[12_000:]
    edges, b = figures["shifts"]["score_bins"], figures["shifts"]["scores"][1]
    true = np.histogram(late.s[late.g == "B"], [-np.inf, *edges[1:], np.inf])[0]
    assert max(b["now"]) < 0.25
    assert b["now"] == pytest.approx(true / true.sum(), abs=0.003)
    rates = (late.s > late.s.median()).groupby(late.g).mean()
    ratios = [group["scoring_ratio"]["value"] for group in figures["recent"]["groups"]]
    assert ratios == pytest.approx((rates / rates.max()).tolist(), abs=0.02)


def test_expired_scores_give_estimates_that_say_so_and_still_show_drift(team):
    team.first_day = date.today() - timedelta(24)
    log = shifted(team, lambda s: s)
    log.loc[(log.g == "B") & (log.t >= team.date(12)), "s"] -= 0.3
    team.put("a.csv", log)
    team.configure(score='"s"', retention_days=10)
    team.run()
    table, page = reported(team)
    assert "The rows of 14,000 of these scores are past retention" in page
    rates = (log.s > log.s.median()).groupby(log.g).mean()
    assert table["Scoring rate"].tolist() == pytest.approx(rates.tolist(), abs=0.02)
    assert [group["drifted"] for group in published("drift.json")["groups"]] == [False, True]
    assert "of these scores are past" not in reported(team, "--from", team.date(14))[1]
