"""Probabilities and amounts, from a log to the counts and through retention."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from ingest_support import loaded

from fairkeep.fairness.bisg import RACES, bisg
from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage.exclusions import load_excluded, load_unused_amounts
from fairkeep.storage.store import open_store

AMOUNT = 'amount = { column = "rate", favorable = "low", controls = ["fico"] }\n'
PROBABILITIES = 'probabilities = { race = { White = "pw", Black = "pb", Asian = "pa" } }\n'
P = ["pw", "pb", "pa"]


@pytest.fixture
def loans(make_log):
    log, rng = make_log(400), np.random.default_rng(1)
    log[P] = rng.dirichlet([2, 1, 0.5], len(log))
    log["rate"] = rng.normal(6, 1, len(log)).round(3)
    log["fico"] = rng.integers(600, 800, len(log))
    return log.assign(rate=log["rate"].where(log["hired"] == "yes"))


def by_race(counts, values):
    race = counts.groups["race"]
    return np.array([values[race == name].sum(axis=0) for name in race.cat.categories])


def test_the_sums_are_those_of_the_rows_whatever_the_batching(new_project, loans):
    loans.loc[:9, P] = np.nan
    settings = AMOUNT + PROBABILITIES + 'score = "score"\nreference = { race = "white", sex = "M" }'
    whole, parts = loaded(new_project, loans, settings), new_project(settings)
    for name, part in {"c.parquet": loans[300:], "b.csv": loans[:3], "a.csv": loans[3:300]}.items():
        parts.write(f"logs/{name}", part)
        parts.ingest()
    assert parts.figures() == whole.figures()

    known = loans[10:]
    priced = known.dropna(subset="rate")
    v = np.column_stack([np.ones(len(priced)), priced[["rate", "fico"]]])
    for query in ("load_counts", "load_histogram"):
        counts = parts.ask(query)
        assert counts.schema.reference == {"race": "White", "sex": "Male"}
        assert counts.n[counts.groups["race"].isna()].sum() == 10
        assert by_race(counts, counts.products) == pytest.approx((known[P].T @ known[P]).to_numpy())
        assert by_race(counts, counts.moments[:, 0]) == pytest.approx(priced[P].to_numpy().T @ v)
        assert counts.moments.sum(axis=0) == pytest.approx(v.T @ v)
    rows = parts.ask("load_decisions", limit=1000)
    assert rows.groups["race"].isna().all()
    assert rows.probabilities == pytest.approx(loans[P].to_numpy(), nan_ok=True)
    assert rows.amounts[:, 0] == pytest.approx(loans["rate"].to_numpy(), nan_ok=True)


def test_percentages_and_rounding_make_no_other_group(new_project, loans):
    project = loaded(new_project, loans[:-1].assign(**(100 * loans[P]).round()), PROBABILITIES)
    project.write("logs/b.csv", loans[-1:].assign(pw="99.1%", pb="0.9%", pa=None))
    project.ingest()
    rows = project.ask("load_decisions", limit=1000)
    assert list(rows.groups["race"].cat.categories) == ["White", "Black", "Asian"]
    assert rows.probabilities[:-1] == pytest.approx(loans[P][:-1].to_numpy(), abs=0.015)
    assert rows.probabilities[-1] == pytest.approx([0.991, 0.009, 0])


def test_what_the_columns_leave_is_other(new_project, loans):
    project = loaded(new_project, loans, 'probabilities = { race = { Black = "pb" } }')
    counts = project.ask("load_counts")
    assert list(counts.groups["race"].cat.categories) == ["Black", "Other"]
    assert by_race(counts, counts.n) == pytest.approx([loans.pb.sum(), 400 - loans.pb.sum()], 1e-4)


def test_bad_probabilities_are_bad_rows_of_unknown_race(new_project, loans):
    loans = loans.astype({"pw": object})
    loans.loc[:3, P] = [["high", 0, 0], [-0.1, 0.5, 0.6], [0.9, 0.9, 0], [None, 0.2, 0.1]]
    loans.loc[4, "hired"] = None
    project = loaded(new_project, loans, PROBABILITIES + AMOUNT)
    assert [cause for *_, cause in project.quarantine()] == [
        "pw is not a number",
        "a probability is negative",
        "the probabilities add up to over 1",
        "some of the probabilities are empty",
        "hired is empty",
    ]
    with open_store(project.monitor) as con:
        found = load_excluded(con, project.monitor, date(2026, 1, 1), date(2026, 12, 31))
    rows = {each.cause: each.rows for each in found}
    assert rows["hired is empty"].n == pytest.approx(loans.loc[4, P].tolist())
    assert rows["a probability is negative"].groups["race"].isna().all()


def test_bisg_keeps_neither_surname_nor_zip_code(new_project, loans, shared_data):
    tables = shared_data / "census"
    loans["last"] = np.resize(["Przybylski", "Washington", "Nguyen-Qzx"], len(loans))
    loans["zip"] = np.resize(["02134-1177", "60615", "78521", ""], len(loans))
    loans.loc[0, "hired"] = None
    settings = f'bisg = {{ surname = "last", zip = "zip", tables = "{tables}" }}'
    project = loaded(new_project, loans, settings)
    counts, (p, band) = project.ask("load_counts"), bisg(loans["last"][1:], loans.zip[1:], tables)
    assert tuple(counts.groups["race"].cat.categories) == RACES
    for each in set(band):
        rows, own = counts.take(counts.band == each), p[band == each]
        assert by_race(rows, rows.products) == pytest.approx(own.T @ own)
    stored = project.stored_bytes().lower()
    assert not any(text in stored for text in (b"przybylski", b"60615", b"02134"))


def test_wild_and_uncontrolled_amounts_are_left_out_and_counted(new_project, loans):
    loans = loans.assign(rate=loans["score"] + 5).astype({"fico": object})
    loans.loc[0, "rate"], loans.loc[1, "fico"], loans.loc[2, "fico"] = 6125, "Exempt", 99999
    project = new_project(AMOUNT, without=["decision"])
    for name, part in (("a", loans[:5]), ("b", loans[100:]), ("c", loans[5:100])):
        project.write(f"logs/{name}.csv", part)
        project.ingest()
    counts = project.ask("load_counts")
    assert counts.selected.all()
    assert not counts.schema.decided
    assert counts.moments[:, 0, :2].sum(axis=0) == pytest.approx([397, loans["rate"][3:].sum()])
    assert sorted(project.health().unused_amounts.values()) == [1, 2]
    assert np.isnan(project.ask("load_decisions", limit=1000).amounts[:3]).all()
    project.write("logs/d.csv", loans[-9:].assign(id=range(9), at="2026-04-01"))
    assert project.ingest().recounted_days == 1


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (slice(0, 15), None),
        (slice(0, 40), "10% of the amounts"),
        (slice(385, 400), "of the last week's amounts"),
        (slice(100, 112), "100% of the amounts of one group of sex"),
    ],
)
def test_many_unused_amounts_are_a_blind_spot(new_project, make_log, rows, said):
    log = make_log(400, days=40).assign(rate=6.5, fico=700.0, sex="Male")
    log.loc[100:111, "sex"] = "Female"
    log.loc[log.index[rows], "fico"] = np.nan
    project = loaded(new_project, log, AMOUNT)
    with open_store(project.monitor) as con:
        spots = load_unused_amounts(con, project.monitor, date(2026, 1, 1), date(2026, 12, 31))
    assert [said in spot.sentence for spot in spots] == [True] * bool(said)


def test_a_control_of_text_and_an_unknown_reference_are_errors(new_project, loans):
    with pytest.raises(FairkeepError, match="the control 'good' holds text"):
        loaded(new_project, loans, AMOUNT.replace("fico", "good"))
    with pytest.raises(FairkeepError, match=r"'Mael' is no group of sex.*'Female', 'Male'"):
        loaded(new_project, loans, 'reference = { sex = "Mael" }').counts()


def test_retention_keeps_totals_and_no_single_persons_numbers(new_project, make_log):
    log, rng = make_log(280, start="2026-03-02", days=14), np.random.default_rng(2)
    log[P] = rng.dirichlet([2, 1, 1], len(log))
    log = log.assign(rate=rng.normal(6, 1, len(log)), fico=700)
    log.loc[0, "sex"] = "Nonbinary"
    project = new_project(AMOUNT + PROBABILITIES + 'score = "score"\nretention_days = 20')
    project.write("logs/a.csv", log)
    for day in (date(2026, 3, 16), date(2026, 3, 24), date(2026, 3, 27), date(2026, 4, 9)):
        project.ingest(day)
    assert project.decisions().empty
    with open_store(project.monitor) as con:
        cells = con.sql("""SELECT n, COLUMNS('^sums') FROM counts UNION ALL
            SELECT n, COLUMNS('^sums') FROM histogram""").fetchall()
    held = np.array([x / n for n, *lists in cells for sums in lists for x in sums or ()])
    for own in (log["pw"] ** 2, log["pw"] * log["rate"], log["rate"] ** 2):
        assert not np.isclose(held[:, None], own.to_numpy(), rtol=1e-10, atol=0).any()
    counts = project.ask("load_counts")
    assert counts.n.sum() == pytest.approx(len(log))
    assert by_race(counts, counts.n) == pytest.approx(log[P].sum().tolist(), rel=0.02)
    amounts, total = counts.moments[:, 0, :2].sum(axis=0)
    assert amounts > 0.9 * len(log)
    assert total / amounts == pytest.approx(log["rate"].mean(), abs=0.03)

    project.configure(AMOUNT.replace("fico", "age") + PROBABILITIES + "retention_days = 20")
    project.ingest(date(2026, 4, 10))
    after = project.ask("load_counts")
    assert not after.moments.any()
    assert by_race(after, after.products) == pytest.approx(by_race(counts, counts.products))


def test_retention_keeps_the_gap_where_every_segment_is_tiny(new_project, loans):
    loans["hired"] = np.where(loans["pb"] > 0.3, "no", "yes")
    project = new_project(PROBABILITIES + 'segment = "who"\nretention_days = 20')
    project.write("logs/a.csv", loans)
    for day in (date(2026, 3, 23), date(2026, 3, 25), date(2026, 4, 9)):
        project.ingest(day)
    counts = project.ask("load_counts")
    hired = loans.loc[loans["hired"] == "yes", P]
    assert by_race(counts, counts.n * counts.selected) == pytest.approx(hired.sum().tolist(), 0.02)
    assert not np.isclose(counts.n[:, None], loans["pb"].to_numpy(), rtol=1e-10, atol=0).any()


def test_probabilities_may_come_in_the_attributes_feed(new_project, loans):
    project = new_project(PROBABILITIES + 'attributes = { source = "race", columns = "race" }')
    project.write("logs/a.csv", loans.drop(columns=P))
    project.ingest()
    project.write("race/a.csv", loans[["id", *P]])
    project.ingest()
    pd.testing.assert_frame_equal(
        *(
            each.counts().sort_values(["day", "race", "sex", "selected"], ignore_index=True)
            for each in (project, loaded(new_project, loans, PROBABILITIES))
        )
    )
