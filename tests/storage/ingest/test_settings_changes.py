"""The store follows a change of settings, and loses no row."""

import pandas as pd
import pytest
from ingest_support import FED, FULL, HEADER, loaded

from fairkeep.fairness.errors import FairkeepError


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", FULL),
        (FULL, ""),
        (FULL, FULL.replace("[30, 50]", "[40]") + 'timezone = "Asia/Tokyo"'),
        (FULL, FULL + 'decision = { column = "hired", favorable = "no" }'),
        ('id = "who"', ""),
        (FULL, FED),
    ],
)
def test_changed_settings_give_the_figures_of_a_clean_load(new_project, make_log, before, after):
    log = make_log()
    log["at"] = log["at"].dt.tz_localize("UTC")
    changed, clean = new_project(before), new_project(after)
    for project in (changed, clean):
        project.write("logs/a.csv", log)
        project.write("outcomes/a.csv", log[["id", "good"]])
        project.ingest()
    corrections = changed.health().corrections
    changed.configure(after)
    changed.ingest()
    assert changed.figures() == clean.figures()
    assert changed.health().corrections == corrections


def test_changed_settings_keep_the_rows_of_files_that_are_gone_or_older(new_project, make_log):
    project = loaded(new_project, HEADER + "gone,2026-03-01T20:00Z,F,yes\n")
    (project.root / "logs/a.csv").unlink()
    project.write("logs/b.csv", HEADER + "older,2026-03-03,F,no\n")
    project.ingest()
    project.write("logs/c.csv", make_log())
    project.configure(FULL + 'timezone = "Asia/Tokyo"')
    assert project.ingest().refused == ()
    rows = project.decisions().set_index("id")
    assert len(rows) == project.counts().n.sum() == 62
    assert rows.loc["gone", ["day", "sex", "selected"]].tolist() == [
        pd.Timestamp("2026-03-02"),
        "Female",
        True,
    ]


def test_settings_that_change_back_read_the_files_again(new_project, make_log):
    project = loaded(new_project, make_log(), FULL)
    project.write("logs/copy.csv", make_log())
    for text in (FULL, "", FULL):
        project.configure(text)
        project.ingest()
    assert project.figures() == loaded(new_project, make_log(), FULL).figures()


def test_another_id_column_doubles_no_row_of_a_file_that_also_grew(new_project, make_log):
    log = make_log().assign(ref=range(60))
    project = loaded(new_project, log[:40], 'id = "ref"')
    project.write("logs/a.csv", log[40:], append=True)
    project.configure("")
    project.ingest()
    assert project.figures() == loaded(new_project, log).figures()


@pytest.mark.parametrize("words", [{"yes": "offer", "no": "reject"}, {"yes": True, "no": False}])
def test_an_earlier_decision_columns_values_must_be_listed(new_project, make_log, words):
    told = 'decision = {{ column = "{}", favorable = {} }}'
    old = make_log().replace({"yes": "in", "no": "out"})
    project = loaded(new_project, old, told.format("hired", '"in"'))
    (project.root / "logs/a.csv").unlink()
    project.write("logs/b.csv", make_log(first_id=100).replace(words))
    project.configure(told.format("good", f'"{words["yes"]}"'))
    with pytest.raises(FairkeepError, match=r"stored rows have values of 'good' .* 'in', 'out'"):
        project.ingest()
    listed = f'["in", "{words["yes"]}"], unfavorable = ["out", "{words["no"]}"]'
    project.configure(told.format("good", listed))
    project.ingest()
    selected = (old.hired == "in").sum() + (old.good == "in").sum()
    assert project.counts().groupby("selected").n.sum().tolist() == [120 - selected, selected]
