"""A load gives the log's own counts, however it is run."""

import pickle

import pandas as pd
from ingest_support import FED, FULL, loaded
from pydantic import TypeAdapter

from fairkeep.storage.health import FeedHealth, Ingested


def test_counts_equal_a_group_by_of_the_log(new_project, make_log):
    log = make_log(500)
    counts = loaded(new_project, log, FULL).counts()
    band = pd.cut(log.age, [0, 29, 49, 99], labels=["under 30", "30 to under 50", "50 and over"])
    keys = [log["at"].dt.normalize(), log.sex, band, log.hired == "yes", (log.good == "yes") * 1]
    expected = log.assign(n=1, first=~log.who.duplicated()).groupby(keys)[["n", "first"]].sum()
    found = counts.groupby(["day", "sex", "age", "selected", "outcome"])[["n", "first"]].sum()
    assert found.to_dict() == expected.to_dict()


def test_compas_gives_propublicas_table(new_project, shared_data):
    project = new_project(f"""
        logs = "{shared_data}/compas/*.csv"
        time = "compas_screening_date"
        groups = ["race", "sex"]
        score = "decile_score"
        features = ["priors_count", "c_charge_degree"]
        decision = {{ column = "score_text", favorable = "Low", unfavorable = ["Medium", "High"] }}
        outcome = {{ column = "two_year_recid", favorable = 0 }}""")
    assert project.ingest().added == 7214
    cells = project.counts().groupby(["race", "outcome", "selected"]).n.sum()
    assert cells["African-American"].tolist() == [1369, 532, 805, 990]
    assert cells["Caucasian"].tolist() == [505, 461, 349, 1139]
    assert project.health().unfavorable == ("High", "Medium")
    assert set(project.ask("load_histogram").score_bin) == set(range(1, 11))
    assert set(project.decisions().c_charge_degree) == {"F", "M"}


def test_a_rerun_changes_no_byte(new_project, make_log):
    project = loaded(new_project, make_log(), FULL)
    before = project.stored_bytes()
    assert project.ingest() == Ingested()
    assert project.stored_bytes() == before


def test_a_night_recounts_only_the_days_it_touches(new_project, make_log):
    log = make_log(12_000, days=12)
    project = loaded(new_project, log, FED)
    project.write("logs/a.csv", make_log(50, start="2026-03-20", days=1, first_id=20_000), True)
    project.write("outcomes/a.csv", log[-1:][["id", "good"]])
    done = project.ingest()
    assert (done.added, done.joined, done.recounted_days) == (50, 1, 2)
    project.write("outcomes/b.jsonl", log[-1:][["id", "good"]])
    project.write("logs/b.parquet", log[::100])
    assert (project.ingest().recounted_days, project.health().unmatched) == (0, {"outcome": 0})


def test_feeds_join_by_person_in_any_order_and_never_multiply_rows(new_project, make_log):
    log = make_log()
    project = new_project('person = "who"\nattributes = { source = "people", key = "person" }')
    project.write("logs/a.csv", log[:30].drop(columns="sex"))
    project.ingest()
    assert project.counts().sex.isna().all()
    people = pd.DataFrame({"who": [*log.who, "stranger"], "sex": "F"})
    project.write("people/a.csv", people)
    project.ingest()
    project.write("logs/b.csv", log[30:].drop(columns="sex"))
    project.ingest()
    assert project.counts().groupby("sex").n.sum().to_dict() == {"F": 60}
    assert project.health().unmatched == {"attributes": 1}


def test_a_person_counts_once_a_quarter_and_policy_version(new_project):
    rows = ["2025-12-30,v1", "2025-12-31,v1", "2026-01-01,v1", "2026-01-02,v2", "2026-03-31,v2"]
    rows += ["2026-04-01,v2", "2026-05-01,v2"]
    log = "id,at,v,who,sex,hired\n" + "".join(f"{n},{r},p,F,no\n" for n, r in enumerate(rows))
    project = loaded(new_project, log, 'person = "who"\nversion = "v"')
    assert project.counts().sort_values("day")["first"].tolist() == [1, 0, 1, 1, 0, 1, 0]


def test_workers_give_the_same_figures(new_project, make_log):
    def executor(function, items):
        sent = pickle.loads(pickle.dumps((function, list(items))))
        calls.append(len(sent[1]))
        return [pickle.loads(pickle.dumps(sent[0](item))) for item in sent[1]]

    log, project, calls = make_log(), new_project(FULL), []
    for n in range(3):
        project.write(f"logs/{n}.csv", log[n::3])
    project.write("logs/bad.csv", log.drop(columns="sex"))
    done = project.ingest(executor=executor)
    assert (calls, [refusal.file for refusal in done.refused]) == ([4], ["logs/bad.csv"])
    assert project.figures() == loaded(new_project, log, FULL).figures()
    for kind, result in ((Ingested, done), (FeedHealth, project.health())):
        assert TypeAdapter(kind).validate_json(TypeAdapter(kind).dump_json(result)) == result


def test_a_file_that_workers_cannot_see_is_read_here(new_project, make_log):
    project = new_project()
    for n in range(2):
        project.write(f"logs/{n}.csv", make_log(first_id=100 * n))
    assert project.ingest(executor=lambda function, jobs: [[] for _ in jobs]).added == 120
