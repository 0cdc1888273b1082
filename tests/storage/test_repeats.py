import numpy as np

from fairkeep.fairness.data import week_of


def firsts(log):
    """By day, the decisions that are a person's first of the week."""
    day = log["at"].to_numpy("datetime64[D]")
    ordered = log.assign(day=day, week=week_of(day)).sort_values(["at", "id"])
    return ordered.drop_duplicates(["who", "week"]).groupby("day").size().to_dict()


def weekly(project):
    return {day: n for day, n in project.counts().groupby("day")["weekly"].sum().items() if n}


def test_a_weeks_first_decision_is_counted_however_late_it_comes(new_project, make_log):
    log = make_log(600, start="2026-03-20", days=24)
    log["who"] = np.random.default_rng(0).integers(60, size=len(log))
    for settings in ('person = "who"', 'person = "who"\nscore = "score"'):
        project = new_project(settings)
        for at, part in enumerate([log[300:], log[1:300:2], log[:300:2]]):
            project.write(f"logs/{at}.csv", part)
            project.ingest()
        assert weekly(project) == firsts(log)
