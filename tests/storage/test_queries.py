from datetime import date

import numpy as np
import pytest

from fairkeep.fairness.errors import FairkeepError


@pytest.fixture(scope="module")
def stored(new_project, make_log):
    log = make_log(3000)
    log.loc[::3, "good"] = "pending"
    log.loc[:9, "sex"] = "female "
    log["rank"] = np.where(log.index % 2, "senior", log.index % 4)
    log["years"] = log.age.astype(object).mask(log.index == 5, "error")
    project = new_project("""
        score = "score"
        features = ["years", "rank"]
        outcome = { column = "good", favorable = "yes" }""")
    project.write("logs/a.csv", log)
    project.ingest()
    return project, log


def test_the_latest_decisions_stop_at_the_end_date(stored):
    project, log = stored
    rows = project.decisions(700, end=date(2026, 3, 4))
    assert rows.id.tolist() == log.id[log["at"] < "2026-03-05"].tolist()[-700:]


def test_a_random_sample_is_full_spread_out_and_inside_its_window(stored):
    project, log = stored
    options = {"start": date(2026, 3, 2), "sample": "random"}
    rows = project.decisions(500, **options)
    assert len(rows) == 500
    assert set(rows.id) <= set(log.id[log["at"] >= "2026-03-02"])
    assert rows.day.value_counts().between(70, 130).tolist() == [True] * 5
    assert set(project.decisions(100, **options).id) <= set(rows.id)


def test_a_group_has_one_spelling_in_every_window(stored):
    project, _ = stored
    early = project.ask("load_decisions", date(2026, 3, 1), limit=1000).groups.sex
    assert list(early.cat.categories) == ["Female", "Male"]
    assert set(early[:10]) == {"Female"}


def test_a_feature_is_numbers_despite_a_stray_word_and_text_despite_some_numbers(stored):
    project, log = stored
    rows = project.decisions().set_index("id").loc[log.id]
    assert rows.years.fillna(0).tolist() == log.years.replace("error", 0).tolist()
    assert rows["rank"].tolist() == log["rank"].tolist()


def test_an_empty_window_gives_empty_tables(stored):
    project, _ = stored
    before = date(2020, 1, 1)
    assert len(project.decisions(end=before)) == len(project.counts(before)) == 0
    assert project.health(before).last_day is None


@pytest.mark.parametrize(
    "scale",
    [
        lambda s: s,
        lambda s: (300 + 550 * s).round(),
        lambda s: s**3,
        lambda s: 2e-4 + s * 1e-9,
        lambda s: -1e12 * s,
    ],
)
def test_score_bins_suit_any_scale_and_keep_the_mean(new_project, make_log, scale):
    log, project = make_log(3200), new_project('score = "score"')
    project.write("logs/a.csv", log.assign(score=scale(log.score)))
    project.ingest()
    histogram = project.ask("load_histogram")
    sizes = np.bincount(np.unique(histogram.score_bin, return_inverse=True)[1], histogram.n)
    assert len(sizes) < 200
    assert sizes.max() < 0.1 * 3200
    assert np.average(histogram.score, weights=histogram.n) == pytest.approx(
        scale(log.score).mean()
    )


def test_a_busy_days_bins_depend_on_neither_batches_nor_other_days(new_project, make_log):
    log = make_log(6000, days=2)
    whole, parts = new_project('score = "score"'), new_project('score = "score"')
    whole.write("logs/a.csv", log)
    whole.ingest()
    for name, part in (("a", log[1::2]), ("b", log[::2])):
        parts.write(f"logs/{name}.csv", part)
        parts.ingest()
    assert parts.figures() == whole.figures()
    earlier = make_log(500, start="2026-02-01", days=1, first_id=6000)
    parts.write("logs/c.csv", earlier.assign(score=earlier.score * 1000))
    assert parts.ingest().recounted_days == 1


@pytest.mark.parametrize(
    ("cutoff", "rule"),
    [
        ('favorable = "high"', lambda score: score > score.median()),
        ('favorable = "low"', lambda score: score < score.median()),
        ("cutoff = { at_least = 3 }", lambda score: score >= 3),
        ("cutoff = { at_most = 3 }", lambda score: score <= 3),
    ],
)
def test_a_score_alone_selects_by_its_cutoff_or_median(new_project, make_log, cutoff, rule):
    log = make_log().assign(score=np.arange(60) // 6)
    project = new_project(f'score = "score"\n{cutoff}', without=["decision"])
    for name, part in (("a", log[:20]), ("b", log[20:])):
        project.write(f"logs/{name}.csv", part)
        project.ingest()
    assert project.decisions().selected.tolist() == rule(log.score).tolist()
    assert project.counts().query("selected").n.sum() == rule(log.score).sum()


def test_figures_are_not_given_under_settings_that_did_not_make_them(new_project, make_log):
    project = new_project()
    project.write("logs/a.csv", make_log())
    project.ingest()
    project.configure('groups = ["age"]')
    with pytest.raises(FairkeepError, match="run `fairkeep run` first"):
        project.counts()
