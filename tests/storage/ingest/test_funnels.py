from datetime import date

import pandas as pd
import pytest

from fairkeep.storage.exclusions import load_excluded
from fairkeep.storage.store import open_store

STAGES = """stages = [
    { name = "screen", column = "screened", favorable = "pass", ignore = "withdrew" },
    { name = "offer", column = "offered", favorable = "yes" },
]"""


def export(*stages, at="2026-03-01"):
    rows = pd.DataFrame(stages, columns=["screened", "offered"])
    return rows.assign(id=range(len(rows)), at=at, sex="Female")


def progress(project):
    return project.decisions()[["passed", "waiting", "selected"]].astype(int).to_numpy().tolist()


def excluded(project):
    with open_store(project.monitor) as con:
        found = load_excluded(con, project.monitor, date(2026, 1, 1), date(2026, 12, 31))
    return sum(each.rows.n.sum() for each in found)


@pytest.fixture
def funnel(new_project):
    project = new_project(STAGES, without=["decision"])
    first = [("pass", ""), ("Pending", ""), ("", ""), ("withdrew", ""), ("fail", "")]
    project.write("logs/1.csv", export(*first))
    assert project.ingest().quarantined == 0
    return project


def test_people_in_process_are_neither_bad_rows_nor_rejections(funnel):
    assert progress(funnel) == [[1, 1, 0], [0, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert funnel.ask("load_counts").schema.stages == ("screen", "offer")


@pytest.mark.parametrize("at", ["2026-03-01", "2026-03-09"])
def test_a_later_stage_is_no_correction(funnel, at):
    funnel.write("logs/2.csv", export(("pass", "yes"), ("pass", "no"), ("fail", ""), at=at))
    assert (funnel.ingest().corrected, excluded(funnel)) == (0, 0)
    assert sorted(progress(funnel)) == [[0, 0, 0], [0, 0, 0], [0, 1, 0], [1, 0, 0], [2, 0, 1]]


def test_a_decision_that_is_undone_is_still_one(funnel):
    rows = export(("fail", ""), ("", ""), ("", ""), ("", ""), ("pass", ""), at="2026-03-09")
    funnel.write("logs/2.csv", rows)
    assert (funnel.ingest().corrected, excluded(funnel)) == (2, 1)


def test_stages_may_share_a_column_of_statuses(new_project):
    project = new_project(
        """[[stages]]
        name = "screen"
        column = "status"
        favorable = ["interviewing", "not offered", "offered"]
        unfavorable = "screened out"
        [[stages]]
        name = "offer"
        column = "status"
        favorable = "offered"
        unfavorable = "not offered"
        ignore = ["screened out", "interviewing"]""",
        without=["decision"],
    )
    statuses = ["screened out", "interviewing", "not offered", "offered"]
    project.write("logs/1.csv", export(*[("", "")] * 4).assign(status=statuses))
    project.ingest()
    assert progress(project) == [[0, 0, 0], [1, 1, 0], [1, 0, 0], [2, 0, 1]]
