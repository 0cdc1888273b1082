import pickle
from datetime import date

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage import counting
from fairkeep.storage.health import FeedHealth, Ingested
from fairkeep.storage.ingest import loader
from fairkeep.storage.readers.rows import NEW_VALUE

FULL = """
groups = ["sex", "age"]
bands = { age = [30, 50] }
person = "who"
score = "score"
features = ["age"]
outcome = { column = "good", favorable = "yes" }
"""
FED = FULL.replace('"yes" }', '"yes", source = "outcomes" }')
HEADER = "id,at,sex,hired\n"


def loaded(new_project, log, settings="", name="logs/a.csv"):
    project = new_project(settings)
    project.write(name, log)
    project.ingest()
    return project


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


@settings(max_examples=8)
@given(st.randoms(use_true_random=True))
def test_any_delivery_ends_in_the_clean_loads_figures(new_project, make_log, random):
    def sample(rows, share):
        return rows.sample(frac=share, random_state=random.getrandbits(32))

    true = make_log(80, random.getrandbits(32), start="2025-12-28")
    # Wrong rows that are dated earlier lose wherever they come; the others must come first.
    early = sample(true, 0.2).assign(hired="no", who="p0")
    early["at"] -= pd.Timedelta(days=2)
    wrong = sample(true, 0.2).assign(sex="Male", score=0.5, good="no")
    rows = sample(pd.concat([true, early, sample(true, 0.3)]), 1)
    parts = [("logs", rows[n::3]) for n in range(3)]
    parts += [("outcomes", sample(true[n::2], 1)[["id", "good"]]) for n in range(2)]
    random.shuffle(parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "ANCHOR_ROWS", 20)
        project = new_project(FED)
        project.write("outcomes/first.csv", wrong[["id", "good"]])
        original = project.write("logs/first.csv", wrong)
        for n, (folder, part) in enumerate(parts):
            project.write(f"{folder}/{n}.{random.choice(['csv', 'jsonl', 'parquet'])}", part)
            if random.random() < 0.6:
                project.ingest()
        project.write("logs/replay.csv", original.read_bytes())
        project.ingest()
        assert project.figures() == loaded(new_project, true, FULL).figures()
    assert project.health().unmatched == {"outcome": 0}


def test_a_correction_is_counted_and_a_replay_does_not_undo_it(new_project):
    first = HEADER + "1,2026-03-01,F,no\n2,2026-03-02,M,no\n"
    project = loaded(new_project, first)
    project.write("logs/0-fix.csv", HEADER + "1,2026-03-01,F,yes\n2,2026-03-02,M,No\n")
    done = project.ingest()
    assert (done.added, done.corrected) == (0, 1)
    project.write("logs/again.csv", first)
    project.write("logs/a.csv", first)
    assert project.ingest().corrected == 0
    assert project.decisions().selected.tolist() == [True, False]
    assert project.health().corrections == 1


def test_a_rewritten_file_replaces_its_rows_and_loses_none(new_project):
    first = HEADER + "1,2026-03-05,F,no\n2,2026-03-02,M,no\n"
    project = loaded(new_project, first)
    project.write("logs/a.csv", HEADER + "1,2026-03-01,F,yes\n3,2026-03-03,M,no\n")
    project.ingest()
    assert project.decisions().id.tolist() == ["1", "2", "3"]
    project.write("logs/a.csv", first)
    project.ingest()
    assert project.decisions().id.tolist() == ["2", "3", "1"]
    assert project.counts().n.sum() == 3


@pytest.mark.parametrize(
    "text",
    [
        'at,sex,hired,note,id\n2026-03-01,Mé,no,,1\n2026-03-02,Mé,yes,"a\nb",12\n2026-03-13,F,no,,13\n',
        "id,sex,hired,at\n1,F,no,2026-03-01\n2,M,yes,2026-03-12\n",
        '{"id":1,"at":"2026-03-01","sex":"Mé","hired":true}\n{"id":2,"at":"2026-03-02","sex":"F","hired":false}\n',
    ],
)
def test_a_file_read_while_it_is_written_ends_whole(new_project, text):
    data, name = text.encode(), "logs/a.jsonl" if text[0] == "{" else "logs/a.csv"
    project, ends = new_project(), [at for at, byte in enumerate(data) if byte == 10]
    for cut in sorted({ends[1] - 1, ends[1] + 1, ends[-1] - 14, ends[-2] - 1, ends[-1] - 1}):
        if cut > ends[0 if text[0] == "{" else 1] - 2:
            project.write(name, data[:cut])
            project.ingest()
    project.write(name, data)
    project.ingest()
    assert project.figures() == loaded(new_project, data, name=name).figures()
    assert project.quarantine() == []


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


def test_a_row_dated_far_ahead_does_not_freshen_the_feed(new_project):
    project = loaded(new_project, HEADER + "1,2026-03-01,F,no\n2,2062-03-02,M,yes\n")
    health = project.health()
    assert (health.rows, health.last_day, health.later) == (1, date(2026, 3, 1), 1)
    assert project.health(date(2063, 1, 1)).rows == 2
    project.write("logs/b.csv", HEADER + "2,2026-03-02,M,yes\n")
    project.ingest()
    assert project.health().last_day == date(2026, 3, 2)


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


def test_bad_rows_are_quarantined_with_file_line_and_cause(new_project, make_log):
    project = new_project('score = "score"')
    project.write("logs/a.csv", make_log(400)[["id", "at", "sex", "hired", "score"]])
    bad = {
        "x1,2026-02-30,F,no,1": "at is not a date",
        ",2026-03-01,F,no,1": "id is empty",
        "x2,2026-03-01,F,N/A,1": "hired is empty",
        "x3,2026-03-01,F,Smith,1": f"hired {NEW_VALUE}",
        "x4,2026-03-01,F,no,high": "score is not a number",
        "x5,2026-03-01": "too few fields",
        'x6,2026-03-01,"F,no,1': "a quote is not closed",
        "1.23457E+17,2026-03-01,F,no,1": "id was rounded, as by a spreadsheet",
    }
    project.write("logs/a.csv", "\n".join([*bad, "x7,2026-03-01,F,no,\n"]), append=True)
    done = project.ingest()
    assert (done.added, done.quarantined) == (401, 8)
    assert project.quarantine() == [("logs/a.csv", n, c) for n, c in enumerate(bad.values(), 402)]
    assert project.health().quarantine == dict.fromkeys(bad.values(), 1)
    assert b"Smith" not in project.stored_bytes()


def test_a_file_past_the_share_is_refused_whole_until_mended(new_project, make_log, monkeypatch):
    monkeypatch.setattr(loader, "_CELLS_PER_WRITE", 1)
    project, log = new_project(), make_log(first_id=100)
    project.write("logs/a.csv", make_log())
    project.write("logs/b.csv", log.assign(at=["Jane Doe"] * 10 + list(log["at"][10:])))
    done = project.ingest()
    [refusal] = done.refused
    assert (done.added, refusal.file) == (60, "logs/b.csv")
    assert refusal.cause.startswith("10 of its 60 rows are bad, most often because at is not")
    assert project.ingest() == Ingested()
    assert project.health().refused == (refusal,)
    project.write("logs/b.csv", log)
    assert project.ingest().added == 60
    assert (project.health().refused, project.quarantine()) == ((), [])


def test_a_new_decision_value_waits_until_it_is_listed(new_project, make_log):
    told = 'decision = {{ column = "hired", favorable = {} }}'
    log = make_log().replace({"yes": "offer", "no": "reject"})
    project = loaded(new_project, log, told.format('"offer"'))
    project.write("logs/b.csv", make_log(first_id=100).assign(hired="fast track"))
    [refusal] = project.ingest().refused
    assert "hired has a new value (" in refusal.cause
    project.configure(told.format('["offer", "fast track"]'))
    assert project.ingest().added == 60
    assert project.counts().query("selected").n.sum() == 60 + (log.hired == "offer").sum()


def test_a_column_that_vanishes_is_named_and_others_may_move(new_project, make_log):
    project = loaded(new_project, make_log())
    project.write("logs/b.csv", make_log(first_id=100).iloc[:, ::-1].assign(extra=1))
    project.write("logs/c.csv", make_log(first_id=200).drop(columns="sex"))
    project.write("logs/d.parquet", make_log(first_id=300).to_parquet()[:-50])
    done = project.ingest()
    assert done.added == 60
    assert [r.cause[:22] for r in done.refused] == [
        "it has no column 'sex'",
        "it is damaged or still",
    ]


def test_one_file_settles_the_date_order_of_the_others(new_project):
    project = new_project()
    project.write("logs/a.csv", HEADER + "1,01/02/2026,F,no\n")
    project.write("logs/b.csv", HEADER + "2,13/02/2026,F,yes\n")
    project.write("logs/c.csv", HEADER + "3,02/14/2026,F,yes\n")
    assert [refusal.file for refusal in project.ingest().refused] == ["logs/c.csv"]
    assert project.decisions().day.astype(str).tolist() == ["2026-02-01", "2026-02-13"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('groups = ["sexx"]', "logs/a.csv: it has no column 'sexx'; did you mean 'sex'?"),
        ('decision = { column = "hired", favorable = "offer" }', "choose from 'no', 'yes'"),
        ('decision = { column = "sex", favorable = "yes" }', "choose from 'Female', 'Male'"),
        ('outcome = { column = "good", favorable = "paid" }', "'paid' is not in the column 'good'"),
        ('groups = ["id"]', "'id' has more than 200 distinct values"),
        ("bands = { sex = [1] }", "'sex' holds no numbers"),
        ('time = "us"', 'set date_format = "%d/%m/%Y" or "%m/%d/%Y"'),
    ],
)
@pytest.mark.parametrize("first_run", [True, False])
def test_wrong_settings_get_one_line_and_change_nothing(
    new_project, make_log, settings, message, first_run
):
    project = new_project()
    project.write("logs/a.csv", make_log(300).assign(us="01/02/2026"))
    if not first_run:
        project.ingest()
    project.configure(settings)
    with pytest.raises(FairkeepError) as raised:
        project.ingest()
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "a000" not in str(raised.value)
    project.configure("")
    assert project.ingest().added == (300 if first_run else 0)


def test_no_file_on_a_first_run_is_an_error(new_project):
    with pytest.raises(FairkeepError, match=r"no file matches log/\*\.csv"):
        new_project('logs = "log/*.csv"').ingest()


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


def test_ids_that_start_again_in_each_file_do_not_overwrite_history(new_project, make_log):
    project = loaded(new_project, make_log(200))
    project.write("logs/b.csv", make_log(200, seed=1, start="2026-04-01"))
    with pytest.raises(FairkeepError, match="unique to a decision"):
        project.ingest()
    assert project.health().last_day == date(2026, 3, 6)


def test_a_file_that_workers_cannot_see_is_read_here(new_project, make_log):
    project = new_project()
    for n in range(2):
        project.write(f"logs/{n}.csv", make_log(first_id=100 * n))
    assert project.ingest(executor=lambda function, jobs: [[] for _ in jobs]).added == 120


def test_a_time_that_was_cut_short_gives_way_to_the_whole_one(new_project):
    project = loaded(new_project, "id,sex,hired,at\n1,F,no,2026-03-01\n2,M,yes,2026-03-05 01:00")
    project.write("logs/a.csv", "+02:00\n", append=True)
    assert project.ingest().corrected == 0
    assert project.health().last_day == date(2026, 3, 4)
