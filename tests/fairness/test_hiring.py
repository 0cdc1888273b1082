"""Funnels, and many small requisitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import StratifiedTable

from fairkeep.fairness import audit, backtest
from fairkeep.fairness.funnels import progress

STAGES = [
    {"name": "screen", "column": "screened", "favorable": "pass", "unfavorable": "fail"},
    {"name": "offer", "column": "offered", "favorable": "yes"},
]
# Bickel, Hammel and O'Connell (1975): men admitted and rejected, then women, in six departments.
BERKELEY = np.array(
    [
        [512, 313, 89, 19],
        [353, 207, 17, 8],
        [120, 205, 202, 391],
        [138, 279, 131, 244],
        [53, 138, 94, 299],
        [22, 351, 24, 317],
    ]
)


def applicants(n, seed=0, days=1, jobs=1):
    rng = np.random.default_rng(seed)
    job = rng.integers(jobs, size=n)
    in_b = rng.random(n) < rng.uniform(0.2, 0.6, jobs)[job]
    day = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(n) * days // n, "D")
    return pd.DataFrame({"day": day, "g": np.where(in_b, "B", "A"), "job": job}), in_b, rng


def funnel(n=40_000, screen=1.0, offer=1.0, waiting=(0.0, 0.0), **more):
    frame, in_b, rng = applicants(n, **more)
    screened = rng.random(n) < 0.5 * np.where(in_b, screen, 1)
    offered = np.where(rng.random(n) < 0.4 * np.where(in_b, offer, 1), "yes", "no")
    decided = screened & (rng.random(n) >= np.where(in_b, waiting[1], waiting[0]))
    return frame.assign(
        screened=np.where(screened, "pass", "fail"), offered=np.where(decided, offered, "")
    )


def ratios(result):
    figures = (*result.groups, *result.stages)
    return {g.stage: g.impact_ratio.value for g in figures if g.by["g"] == "B"}


def test_progress_reads_blanks_and_filled_in_rejections():
    screen, offer = np.int8([[1, 1, 1, 0, 0, -1, -1, -1, 0], [1, 0, -1, -1, 0, -1, 1, 0, 1]])
    passed, waiting = progress([screen, offer])
    assert passed.tolist() == [2, 1, 1, 0, 0, 0, 2, 1, 2]
    assert np.flatnonzero(waiting).tolist() == [2, 5]


def test_each_stage_is_judged_among_those_who_passed_the_one_before():
    frame = funnel(screen=0.9, offer=0.6)
    result = audit(frame, "g", stages=STAGES)
    alone = audit(frame[frame["screened"] == "pass"], "g", "offered", "yes").groups[1]
    assert result.stages[-1].impact_ratio == alone.impact_ratio
    assert ratios(result) == pytest.approx({None: 0.54, "screen": 0.9, "offer": 0.6}, abs=0.03)


def test_people_still_in_process_are_not_rejections():
    frame = funnel(100_000, screen=0.9, waiting=(0.1, 0.8), days=50)
    result = audit(frame, "g", stages=STAGES, reference={"g": "A"})
    assert ratios(result) == pytest.approx({None: 0.9, "screen": 0.9, "offer": 1}, abs=0.04)
    assert result.waiting == ((frame["screened"] == "pass") & (frame["offered"] == "")).sum()
    assert not backtest(frame, "day", "g", stages=STAGES).alarms


def test_the_alarm_names_the_stage():
    [alarm] = backtest(funnel(offer=0.55, days=60), "day", "g", stages=STAGES).alarms
    assert "at the offer stage" in alarm.sentence
    [alarm] = backtest(funnel(200_000, 0.82, 0.87, days=90), "day", "g", stages=STAGES).alarms
    assert (alarm.group.stage, alarm.widest_stage) == (None, "screen")


def counted(tables):
    job, sex, hired = np.indices(tables.shape).reshape(3, -1)
    sexes = np.array(["Male", "Female"])[sex]
    return pd.DataFrame({"job": job, "sex": sexes, "hired": 1 - hired, "n": tables.ravel()})


def test_berkeley_shows_both_figures_and_blames_the_mix():
    result = audit(counted(BERKELEY.reshape(6, 2, 2)), "sex", "hired", 1, count="n", segment="job")
    women = result.groups[0]
    assert (women.impact_ratio.value, women.pooled_impact_ratio.value) == pytest.approx(
        (0.68, 1.06), abs=0.005
    )
    assert "The mix of segments is the cause" in result.remarks[0]


@given(st.integers(0, 1000))
def test_the_pooled_ratio_matches_statsmodels(seed):
    tables = np.random.default_rng(seed).poisson(3, (30, 2, 2))
    tables[tables.sum(axis=(1, 2)) == 0] = 1
    result = audit(
        counted(tables), "sex", "hired", 1, count="n", segment="job", reference={"sex": "Male"}
    )
    expected = StratifiedTable(list(tables[:, ::-1])).riskratio_pooled
    assert result.groups[0].pooled_impact_ratio.value == pytest.approx(expected)


def requisitions(n, jobs, ratio, **more):
    """B applies more where more are hired, which hides a gap from the overall figure."""
    frame, _, rng = applicants(n, jobs=jobs, **more)
    easy = frame["job"] % 2 == 0
    in_b = rng.random(n) < np.where(easy, 0.6, 0.2)
    hired = rng.random(n) < np.where(easy, 0.5, 0.2) * np.where(in_b, ratio, 1)
    return frame.assign(g=np.where(in_b, "B", "A"), hired=hired)


def test_pooling_finds_a_gap_that_no_requisition_and_no_total_shows():
    frame = requisitions(60_000, 3_000, 0.68, days=120)
    result = audit(frame, "g", "hired", True, segment="job")
    assert (result.verdict, result.segments, result.unlisted_segments) == ("outside", (), 3_000)
    assert result.groups[1].impact_ratio.value > 0.9
    [alarm] = backtest(frame, "day", "g", "hired", True, segment="job").alarms
    assert alarm.group.label == "g B within segments"
    assert alarm.figure.low < 0.68 < alarm.figure.high


def test_among_twenty_thousand_segments_only_one_that_stands_out_is_listed():
    frame, _, rng = applicants(300_000, days=60, jobs=20_000)
    frame.loc[frame.index % 500 == 0, "job"] = 7
    frame["hired"] = (rng.random(len(frame)) < 0.3) & ~((frame["job"] == 7) & (frame["g"] == "B"))
    result = audit(frame, "g", "hired", True, segment="job")
    assert {group.segment for group in result.segments} == {"7"}
    assert backtest(frame, "day", "g", "hired", True, segment="job").alarms[0].group.segment == "7"


def test_the_top_ranks_of_each_requisition_are_a_decision():
    frame, in_b, rng = applicants(5_000, jobs=200)
    frame["score"] = rng.normal(-0.3 * in_b)
    frame["rank"] = frame.groupby("job")["score"].rank(ascending=False)
    expected = audit(frame.eval("hired = rank <= 3"), "g", "hired", True).groups[1].impact_ratio
    for score, end in (("score", "high"), ("rank", "low")):
        result = audit(frame, "g", score=score, favorable=end, top=3, segment="job")
        assert (result.selected, result.groups[1].impact_ratio) == (600, expected)


def test_offers_that_are_still_to_come_are_no_blind_spot():
    frame = funnel(days=60)
    frame.loc[frame["day"] > "2026-02-10", "offered"] = ""
    assert not backtest(frame, "day", "g", stages=STAGES).blind_spots
