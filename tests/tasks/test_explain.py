from dataclasses import replace

from fairkeep.tasks.explain import explain
from fairkeep.tasks.measure import detect


def test_a_gap_with_no_onset_blames_no_shift_whatever_came_before(employer):
    employer.configure("remedies = []")
    employer.work(7)
    employer.work(7, test_drop=0.6)
    employer.night()
    found = detect(employer.monitor, employer.day)
    assert "a shift in" in explain(employer.monitor, found).figures.explanation.sentence

    watch = found.figures.watch
    watch = replace(watch, alarms=(replace(watch.alarms[0], standing=True),))
    standing = explain(
        employer.monitor, replace(found, figures=replace(found.figures, watch=watch))
    )
    assert standing.figures.explanation.from_parity
    assert "shift" not in standing.figures.explanation.sentence
