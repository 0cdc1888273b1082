"""Late, repeated and corrected rows end in the figures of a clean load."""

from datetime import date

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingest_support import FED, FULL, HEADER, loaded

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage import counting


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


def test_a_row_dated_far_ahead_does_not_freshen_the_feed(new_project):
    project = loaded(new_project, HEADER + "1,2026-03-01,F,no\n2,2062-03-02,M,yes\n")
    health = project.health()
    assert (health.rows, health.last_day, health.later) == (1, date(2026, 3, 1), 1)
    assert project.health(date(2063, 1, 1)).rows == 2
    project.write("logs/b.csv", HEADER + "2,2026-03-02,M,yes\n")
    project.ingest()
    assert project.health().last_day == date(2026, 3, 2)


def test_ids_that_start_again_in_each_file_do_not_overwrite_history(new_project, make_log):
    project = loaded(new_project, make_log(200))
    project.write("logs/b.csv", make_log(200, seed=1, start="2026-04-01"))
    with pytest.raises(FairkeepError, match="unique to a decision"):
        project.ingest()
    assert project.health().last_day == date(2026, 3, 6)


def test_a_time_that_was_cut_short_gives_way_to_the_whole_one(new_project):
    project = loaded(new_project, "id,sex,hired,at\n1,F,no,2026-03-01\n2,M,yes,2026-03-05 01:00")
    project.write("logs/a.csv", "+02:00\n", append=True)
    assert project.ingest().corrected == 0
    assert project.health().last_day == date(2026, 3, 4)
