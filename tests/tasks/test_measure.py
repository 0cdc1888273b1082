from datetime import date

import numpy as np

from fairkeep.storage.figures import Window, read_drift, read_figures
from support import MONITOR


def test_late_outcomes_still_show_moved_base_rates_and_stale_weights(employer):
    late = MONITOR.replace(
        '"qualified", favorable = "yes"', '"qualified", favorable = "yes", horizon_days = 40'
    )
    employer.configure(monitor=late)
    employer.work(30, n=500)
    employer.work(70, n=500, label_bias=0.6)
    assert employer.night().state == "within"
    figures = read_figures(employer.monitor)
    assert figures.ripe == Window(date(2026, 1, 31), date(2026, 3, 1))
    assert {shift.group.label: shift.notable for shift in figures.shifts.base_rates} == {
        "group A": False,
        "group B": True,
    }
    assert figures.shifts.weights_stale
    assert [group.drifted for group in read_drift(employer.monitor).groups] == [False, False]


def test_a_young_breach_is_measured_apart_from_the_calm_before_it(employer):
    employer.configure("remedies = []")
    employer.work(30)
    employer.work(3, test_drop=0.6)
    employer.night()
    figures = read_figures(employer.monitor)
    assert figures.breach_span == figures.now == Window(date(2026, 1, 31), date(2026, 2, 2))
    assert (
        figures.breach.groups[1].impact_ratio.high
        < 0.6
        < 0.8
        < figures.recent.groups[1].impact_ratio.low
    )


def test_unlike_decisions_for_like_people_open_an_incident_and_its_end_closes_it(
    employer, receiver
):
    def by_lot(log):
        return log.assign(hired=np.random.default_rng(0).permutation(log["hired"]))

    employer.configure("remedies = []\ntolerance = { individual_fairness = 0.9 }")
    employer.work(2, edit=by_lot)
    status = employer.night()
    assert status.state == "breached"
    assert "Similar people get different decisions" in status.alarm.summary
    employer.work(31, n=200)
    assert employer.night().state == "within"
    assert receiver.events == ["alarm", "resolved"]


def test_a_day_before_the_first_decision_is_not_called_fair(employer):
    employer.work(2)
    status = employer.night(idle=-10)
    assert (status.state, status.rows, status.feed.later) == ("inconclusive", 0, 4000)
    assert read_figures(employer.monitor) is None
