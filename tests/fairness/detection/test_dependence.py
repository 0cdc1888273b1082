"""The alarm on logs as they really are: dependent, repeated, and with gaps that come and go."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.fairness import backtest
from fairkeep.fairness.metrics.dispersion import dispersion, expected_dispersion
from fairkeep.fairness.metrics.trials import Trials

START = date(2026, 1, 1)


def day(number):
    return START + timedelta(number)


def watch(ratios, n=2_000, seed=0, swing=0.0, copies=1, **options):
    rng, days = np.random.default_rng(seed), len(ratios)
    sizes = rng.multinomial(np.full(days, n), [0.65, 0.35])
    rates = 0.34 * np.column_stack([np.ones(days), ratios]) * rng.lognormal(0, swing, (days, 2))
    hits = rng.binomial(sizes, rates)
    log = pd.DataFrame(
        {
            "day": np.repeat(pd.date_range(START, periods=days), 4),
            "g": np.tile(list("AABB"), days),
            "d": np.tile([1, 0], 2 * days),
            "n": copies * np.stack([hits, sizes - hits], axis=-1).ravel(),
        }
    )
    return backtest(log, "day", ["g"], "d", 1, count="n", **options)


def steps(*spans):
    return np.concatenate([np.full(days, ratio) for days, ratio in spans])


def draws(copies, rates=0.3, shape=(100, 175)):
    n = np.full(shape, 500.0)
    return Trials(copies * np.random.default_rng(copies).binomial(500, rates, shape), copies * n)


@pytest.mark.parametrize("copies", [1, 3, 10])
def test_rows_logged_several_times_have_that_dispersion(copies):
    found = np.median(dispersion(draws(copies)).daily[:, -1])
    assert copies <= found <= 1.3 * copies


def test_a_shift_or_a_drift_is_no_dispersion():
    for rates in (steps((90, 0.3), (85, 0.15)), np.linspace(0.5, 0.1, 175)):
        assert np.median(dispersion(draws(1, rates)).lasting[:, -1]) < 1.2


@given(st.integers(0, 1000), st.integers(1, 60))
def test_a_days_dispersion_is_known_before_it(seed, last):
    rng = np.random.default_rng(seed)
    n = rng.poisson(rng.choice([1, 500]), (2, 60)) * 1.0
    hits = rng.binomial(n.astype(int), rng.uniform(0.1, 0.6, (2, 60))) * 1.0
    whole = expected_dispersion(Trials(hits[0], n[0]), Trials(hits[1], n[1]), True)
    early = expected_dispersion(*(Trials(hits[g, :last], n[g, :last]) for g in (0, 1)), True)
    assert np.array(early) == pytest.approx(np.array(whole)[:, :last])
    assert (np.array(whole) >= 1).all()


@pytest.mark.parametrize(
    ("ratio", "world"),
    [(0.9, {"swing": 0.1}), (1, {"swing": 0.1, "n": 20_000}), (0.8, {"copies": 2, "n": 200})],
)
def test_dependent_days_seldom_alarm_and_their_intervals_hold(ratio, world):
    years = [watch([ratio] * 365, seed=seed, **world) for seed in range(60)]
    assert sum(bool(year.alarms) for year in years) <= 3
    figures = [year.checks[0].standings[1].figure for year in years]
    assert sum(figure.low <= ratio <= figure.high for figure in figures) >= 55


@pytest.mark.parametrize("calm", [3, 10, 17, 45])
def test_no_history_hides_a_gross_breach(calm):
    wandering = steps((10, 1.05), (10, 0.85), (calm, 1.05), (14, 0.45))
    for seed in range(10):
        assert watch(wandering, seed=seed).first_alarm < day(20 + calm + 14)


def test_a_breach_on_weekends_is_one_alarm_about_those_days():
    ratios = np.resize([1, 1, 0.4, 0.4, 1, 1, 1], 56)
    for days in range(18, 57):
        result = watch(ratios[:days])
        [alarm] = result.alarms
        assert (result.state, alarm.ended) == ("breached", None)
    assert alarm.weekdays == ("Saturday", "Sunday")
    assert alarm.figure.low < 0.4 < alarm.figure.high
    assert alarm.short == pytest.approx(16 * 700 * 0.34 * 0.4, rel=0.1)


def test_a_gap_that_was_always_there_gets_no_onset():
    alarms = [watch([0.7] * 365, 200, seed).alarms[0] for seed in range(40)]
    standing = [alarm for alarm in alarms if alarm.standing]
    assert len(standing) >= 38
    assert {alarm.onset for alarm in standing} == {START}
    assert "since the first day judged, 2026-01-01" in standing[0].sentence
    short = np.mean([alarm.short for alarm in standing])
    assert short == pytest.approx(365 * 70 * 0.34 * 0.1, rel=0.1)


def test_a_real_onset_lies_in_its_range():
    alarms = [watch(steps((120, 0.95), (90, 0.65)), 200, seed).alarms[0] for seed in range(40)]
    assert sum(a.onset_range[0] <= day(120) <= a.onset_range[1] for a in alarms) >= 37


def test_a_gap_that_has_closed_keeps_its_harm_and_then_ends():
    ratios = steps((60, 0.95), (30, 0.5), (200, 0.84))
    then, soon, later = (watch(ratios[:days], 600).alarms[0] for days in (90, 120, 290))
    assert (then.ended, soon.cleared) == (None, None)
    assert "has since closed" in soon.sentence
    for alarm in (soon, later):
        assert abs((alarm.ended - day(89)).days) <= 2
        assert alarm.figure.value == pytest.approx(0.5, abs=0.04)
        assert alarm.short == pytest.approx(30 * 210 * 0.34 * 0.3, rel=0.15)
    assert later.cleared


def test_a_small_team_is_told_of_a_real_gap_before_the_alarm():
    results = [watch([0.67] * 119, 43, seed) for seed in range(40)]
    quiet = [result for result in results if not result.alarms]
    assert sum(bool(result.notices) for result in quiet) > len(quiet) / 2
    assert all(result.doubts for result in quiet)
    assert not any(watch([1] * 119, 43, seed).notices for seed in range(40))


def book(ratios, people=3_000, **options):
    """Each customer is decided weekly, and alike while the ratio stays."""
    rng = np.random.default_rng(1)
    in_b, standing = rng.random(people) < 1 / 3, rng.random(people)
    night, who = np.nonzero(np.arange(len(ratios))[:, None] % 7 == np.arange(people) % 7)
    log = pd.DataFrame(
        {
            "day": pd.Timestamp(START) + pd.to_timedelta(night, "D"),
            "p": who,
            "g": np.where(in_b[who], "B", "A"),
            "d": standing[who] < 0.4 * np.where(in_b[who], ratios[night], 1),
        }
    )
    return backtest(log, "day", ["g"], "d", True, **options)


def test_a_fixed_book_alarms_when_its_decisions_change_and_not_before():
    [alarm] = book(steps((104, 0.9), (14, 0.24)), person="p").alarms
    assert day(104) <= alarm.date
    assert alarm.figure.low < 0.24 < alarm.figure.high < 0.5
    assert not book(steps((365, 0.9)), person="p").alarms


def test_a_book_with_no_person_column_is_noticed():
    assert "`person`" in book(steps((28, 0.9))).remarks[-1]
    assert not book(steps((28, 0.9)), person="p").repeats
    assert not any(watch([0.9] * 28, seed=seed).repeats for seed in range(50))
