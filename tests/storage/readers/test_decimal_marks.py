"""A column's decimal mark is worked out once, and kept for the values that do not show it."""

import pytest

from fairkeep.storage.readers import read_frame, text

HEADER = "id;at;sex;hired;score\n"


def rows(*scores, first=0):
    return "".join(f"{n};2026-03-01;F;yes;{score}\n" for n, score in enumerate(scores, first))


def scores(project):
    return project.decisions().sort_values("id").score.tolist()


@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize("block_bytes", [30, 1 << 20])
def test_where_batches_end_makes_no_difference(new_project, monkeypatch, delimiter, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    project = new_project('score = "score"')
    log = (HEADER + rows("0,5", "1.234", "7", "1,234")).replace(";", delimiter)
    frame = read_frame(project.write("logs/a.csv", log), [], numbers=["score"])
    project.ingest()
    assert frame.score.tolist() == scores(project) == [0.5, 1234, 7, 1.234]


def test_a_later_run_applies_the_stored_mark_unless_a_file_shows_its_own(new_project):
    project = new_project('score = "score"')
    project.write("logs/a.csv", HEADER + rows("0,5"))
    project.ingest()
    project.write("logs/a.csv", rows("1.234", first=1), append=True)
    project.write("logs/b.csv", HEADER + rows("0.25", "1.234", first=2))
    project.write("logs/c.csv", (HEADER + rows("1.234", first=4)).replace(";", ","))
    assert project.ingest().refused == ()
    assert scores(project) == [0.5, 1234, 0.25, 1.234, 1.234]


@pytest.mark.parametrize("executor", [map, lambda read, jobs: list(map(read, jobs))])
def test_files_of_one_run_share_the_mark_here_or_on_workers(new_project, executor):
    project = new_project('score = "score"')
    for n, score in enumerate(["0,5", "1.234"]):
        project.write(f"logs/{n}.csv", (HEADER + rows(score, first=n)).replace(";", "\t"))
    project.ingest(executor=executor)
    frame = read_frame(project.root / "logs", [], numbers=["score"])
    assert frame.score.tolist() == scores(project) == [0.5, 1234]


def test_a_later_file_settles_one_that_was_refused(new_project):
    project = new_project('score = "score"')
    project.write("logs/a.csv", HEADER + rows("7"))
    project.write("logs/b.csv", HEADER + rows("1.234", first=1))
    [refusal] = project.ingest().refused
    assert "thousands or decimals" in refusal.cause
    project.write("logs/c.csv", HEADER + rows("0,5", first=2))
    project.ingest()
    assert (scores(project), project.health().refused) == ([7, 1234, 0.5], ())
