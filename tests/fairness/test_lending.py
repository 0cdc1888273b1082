"""Amounts, race as probabilities, a named reference and survey weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.fairness import audit, backtest
from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.tolerance import Tolerance

RACES = ["White", "Black", "Hispanic"]
BY_PROBABILITY = {"race": {race: f"p_{race}" for race in RACES}}
WHITE = {"race": "white"}


def loans(n=20_000, seed=0, ratio=0.7, markup=0.2, days=1):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([0.5, 0.2, 0.15], n)
    race = (rng.random(n)[:, None] > p.cumsum(axis=1)).sum(axis=1)
    fico, ltv = rng.normal(720 - 30 * (race == 1), 40), rng.uniform(0.5, 1, n)
    return pd.DataFrame(p, columns=list(BY_PROBABILITY["race"].values())).assign(
        day=pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(n) * days // n, "D"),
        race=np.array(RACES)[race],
        sex=rng.choice(["F", "M"], n),
        approved=rng.random(n) < 0.6 * np.where(race == 1, ratio, 1),
        fico=fico,
        ltv=ltv,
        rate=12 - fico / 100 + ltv + markup * (race == 1) + rng.normal(0, 0.5, n),
    )


def of(result, **by):
    return next(group for group in result.groups if group.by == by)


def priced(frame, **more):
    options = {"amount": "rate", "favorable": "low", "controls": ["fico", "ltv"]}
    return audit(frame, ["race"], reference=WHITE, **options | more)


def test_amounts_match_statsmodels():
    frame = loans().query("race != 'Hispanic'")
    black = of(priced(frame), race="Black")
    frame["black"] = (frame["race"] == "Black") * 1
    for found, terms in ((black.mean_difference, ""), (black.adjusted_difference, " + fico + ltv")):
        fit = smf.ols(f"rate ~ black{terms}", frame).fit(cov_type="HC1")
        assert found.value == pytest.approx(fit.params["black"], abs=1e-9)
        assert [found.low, found.high] == pytest.approx(list(fit.conf_int().loc["black"]), abs=1e-3)
    plain = smf.ols("rate ~ black", frame).fit()
    cohen = plain.params["black"] / np.sqrt(plain.scale)
    assert black.standardized_mean_difference.value == pytest.approx(cohen)
    assert black.mean.value == pytest.approx(frame["rate"][frame["black"] == 1].mean())
    assert black.selection_rate is None


@given(st.integers(0, 1000), st.sampled_from([1e-4, 1, 1e5]))
def test_adjusted_differences_match_in_any_units_with_many_groups(seed, unit):
    frame = loans(400, seed).eval(f"rate = rate * {unit}").assign(twice=lambda f: 2 * f["fico"])
    result = priced(frame, controls=["fico", "ltv", "twice"])
    fit = smf.ols("rate ~ C(race, Treatment('White')) + fico + ltv", frame).fit()
    found = [of(result, race=race).adjusted_difference.value for race in RACES[1:]]
    assert found == pytest.approx(list(fit.params[1:3]), rel=1e-5, abs=1e-7 * unit)


def test_the_tolerance_applies_to_the_adjusted_difference_and_knows_the_good_end():
    frame, limit = loans(markup=0), Tolerance(mean_difference=0.1)
    assert priced(frame, tolerance=limit).verdict == "within"
    assert priced(frame, tolerance=limit, controls=[]).verdict == "outside"
    assert priced(frame, tolerance=limit, controls=[], favorable="high").verdict == "within"


def test_a_wild_amount_neither_raises_an_alarm_nor_hides_one():
    def watched(markup):
        frame = loans(markup=markup, days=60)
        frame.loc[frame.index[frame["race"] == "Black"][[5, -5]], "rate"] = 650_000, 25
        options = {"amount": "rate", "favorable": "low", "controls": ["fico", "ltv"]}
        return backtest(frame, "day", ["race"], **options), priced(frame)

    (fair, audited), (unfair, _) = watched(0), watched(0.4)
    assert (fair.state, audited.verdict) == ("within", "within")
    assert audited.remarks[0].startswith("1 amounts are left out")
    assert "standard deviations worse than that of race" in unfair.alarms[0].sentence
    assert unfair.alarms[0].weekdays == ()


def test_many_amounts_left_out_are_no_pass():
    frame = loans(markup=0)
    frame.loc[frame["race"] == "Hispanic", "fico"] = np.nan
    assert priced(frame).verdict == "inconclusive"


def guessed(frame, groups=("race",), **more):
    frame = frame.drop(columns="race")
    return audit(frame, groups, "approved", True, probabilities=BY_PROBABILITY, **more)


def test_probabilities_give_the_regression_on_them_and_show_the_weighted_figure():
    frame = loans(100_000)
    black = of(guessed(frame, reference=WHITE), race="Black")
    p = frame[list(BY_PROBABILITY["race"].values())].to_numpy()
    rates = np.linalg.lstsq(p, frame["approved"] * 1.0)[0]
    weighted = frame["approved"] @ p / p.sum(axis=0)
    assert black.impact_ratio.value == pytest.approx(rates[1] / rates[0], abs=1e-5)
    assert black.weighted_impact_ratio.value == pytest.approx(weighted[1] / weighted[0])
    assert black.impact_ratio.low < 0.7 < 0.8 < weighted[1] / weighted[0] < black.impact_ratio.high
    worst = guessed(frame, reference=WHITE).checks[0].worst
    assert (worst.hinges_on_area, worst.people_needed) == (True, None)
    assert black.n == round(p[:, 1].sum())


def test_certain_probabilities_are_a_known_race():
    frame = loans()
    frame[list(BY_PROBABILITY["race"].values())] = 100.0 * pd.get_dummies(frame["race"])[RACES]
    known = audit(frame, ["race", "sex"], "approved", True)
    for group in guessed(frame, ["race", "sex"]).groups:
        same = of(known, **{name: group.by[name] for name in ("race", "sex") if name in group.by})
        assert vars(group.impact_ratio) == pytest.approx(vars(same.impact_ratio), abs=1e-3)


def test_prices_work_with_probabilities():
    frame = loans(200_000).drop(columns="race")
    found = of(priced(frame, probabilities=BY_PROBABILITY), race="Black")
    assert found.adjusted_difference.value == pytest.approx(0.2, abs=0.02)
    assert found.mean_difference.value == pytest.approx(0.5, abs=0.02)


def test_the_alarm_works_on_probabilities():
    def alarms(ratio):
        frame = loans(60_000, ratio=ratio, days=60).drop(columns="race")
        return backtest(frame, "day", (), "approved", True, probabilities=BY_PROBABILITY).alarms

    assert not alarms(0.85)
    assert alarms(0.65)[0].group.by == {"race": "Black"}


def test_missing_probabilities_are_unknown_and_what_they_leave_is_other():
    frame = loans(1000)
    frame.loc[:99, "p_Black"] = np.nan
    two = {"race": {"White": "p_White", "Black": "p_Black"}}
    result = audit(frame, ["race"], "approved", True, probabilities=two)
    assert result.unknown == {"race": 100}
    assert [group.by["race"] for group in result.groups] == ["White", "Black", "Other"]
    with pytest.raises(FairkeepError, match="add up to over 1"):
        guessed(frame.assign(p_White=0.9))


def test_a_named_reference_is_the_only_one():
    frame = loans(ratio=1.4)
    assert audit(frame, ["race"], "approved", True).verdict == "outside"
    result = audit(frame, ["race", "sex"], "approved", True, reference=WHITE)
    assert result.verdict == "within"
    assert of(result, race="Black").impact_ratio.value == pytest.approx(1.4, abs=0.04)
    assert {g.by.get("race") for g in result.groups if g.is_reference} == {"White", None}
    with pytest.raises(FairkeepError, match="no row has race 'Whte'; choose from Black"):
        audit(frame, ["race"], "approved", True, reference={"race": "Whte"})


def test_survey_weights_give_the_population_and_intervals_that_hold():
    held = []
    for seed in range(200):
        frame = loans(6000, seed)
        frame["w"] = np.where(frame["approved"], 8, 1)
        sample = frame[np.random.default_rng(seed).random(len(frame)) < 1 / frame["w"]]
        found = of(
            audit(sample, "race", "approved", True, weight="w", reference=WHITE), race="Black"
        )
        held.append(found.impact_ratio.low <= 0.7 <= found.impact_ratio.high)
    own = sample[sample["race"] == "Black"]
    assert found.selection_rate.value == pytest.approx(
        np.average(own["approved"], weights=own["w"])
    )
    assert found.n == len(own)
    assert 0.92 <= np.mean(held) <= 0.99


def test_very_few_amounts_give_no_figure_anywhere():
    frame = loans(2_000, days=30)
    frame.loc[frame.index[frame["race"] == "Hispanic"][3:], "rate"] = np.nan
    result = priced(frame)
    assert (of(result, race="Hispanic").mean, of(result, race="Hispanic").amounts) == (None, 3)
    assert [one.group.by["race"] for one in result.checks[0].standings if one.figure] == [
        "Black",
        "White",
    ]
