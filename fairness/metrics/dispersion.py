"""How much more a figure varies from day to day than independent decisions would make it.

Campaigns, branches, recruiters and rows logged twice all move many decisions together. The
dispersion is the factor, 1 or more, by which they multiply the variance. It comes from the steps
between successive days and between successive weeks. Swings go up and down, where a lasting shift
or a drift goes one way, so only the direction with the smaller steps is used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..data import Bools, Floats
from .trials import Trials

MEMORY = 175
"""How many days the estimate looks back."""
_WEEK = 7
_DAILY_CAP, _WEEKLY_CAP = 20, 6
"""The most that a squared step counts, in typical ones."""
_DAILY_DOUBT, _WEEKLY_DOUBT = -1.7, 3.5
"""Log odds against any dispersion. Weeks are few, and a slow breach moves them too."""
_MARGIN = 1.5
"""Standard errors added to an estimate, since too low a one raises false alarms."""
_PERSISTENCE = 6
"""Swings that outlast a week mostly cancel in its steps, so their excess is multiplied."""
_SHIFT = 0.5
"""A week's step of this share of the rate is a shift, and no swing is taken to be over half of it.
So no history can hide a gross breach for long."""
_PRIOR_SWING, _PRIOR_DAYS, _WARY_DAYS = 0.05, 7, 35
"""A new log is taken to hold each row twice, or to have week-long swings of 5% in each group.
That fades in the first fortnight, or over two months where the weeks differ."""


class _Steps(NamedTuple):
    """A figure's steps from its last known value, relative to the level of the rates."""

    size: Floats
    variance: Floats
    counted: Bools

    @property
    def squared(self) -> Floats:
        return self.counted * self.size**2 / self.variance


class Dispersion(NamedTuple):
    """For each day, the factor on the variance of one day, and on that of many together."""

    daily: Floats
    lasting: Floats


def dispersion(*sides: Trials, relative: bool = False) -> Dispersion:
    """That of one rate, or of the gap between two, as estimated at the end of each day."""
    daily = _between_days(_steps(sides, relative))
    days = daily.shape[-1]
    if days < 2 * _WEEK:
        return Dispersion(daily, daily)
    # What comes back on the same day of each week is no chance.
    same_weekday = _steps(sides, relative, lag=_WEEK)
    known = same_weekday.counted.cumsum(axis=-1) >= _WEEK
    daily = np.where(known, np.minimum(daily, 3 * _between_days(same_weekday) - 2), daily)
    weeks = _steps([_by_week(side) for side in sides], relative)
    factor = _between_weeks(weeks, daily[..., _WEEK - 1 :: _WEEK])
    factor = _one_later(factor, keep_last=True)[..., np.arange(1, days + 1) // _WEEK]
    return Dispersion(daily, daily * factor)


def shown_dispersion(*sides: Trials, relative: bool = False) -> Floats:
    """That by which intervals are widened. A short log needs a large one to show any."""
    if not sides[0].n.any():
        return np.ones(sides[0].n.shape[:-1])
    days, (daily, lasting) = sides[0].n.shape[-1], dispersion(*sides, relative=relative)
    found = (lasting if days >= 6 * _WEEK else daily)[..., -1]
    return np.where(found > 1 + (20 / days) ** 2, found, 1)


def expected_dispersion(
    own: Trials, other: Trials, relative: bool, usual: Bools | bool = True, *, wary: bool = True
) -> Dispersion:
    """Each day's dispersion, from earlier `usual` days. It is cautious until there are enough.

    Unless `wary`, weeks that differ do not prolong the caution, since a known breach explains them.
    """
    active = (own.n > 0) & (other.n > 0)
    size = own.n * other.n / np.maximum(own.n + other.n, 1)
    # A swing of the whole day does not average out, however many decisions the day has.
    mean_size = (recent(size, MEMORY) - size) / np.maximum(recent(active, MEMORY) - active, 1)
    busy = np.maximum(size / np.maximum(mean_size, 1e-9), 1)

    days = active.cumsum(axis=-1) - active
    so_far = other.map(lambda sums: sums.cumsum(axis=-1))
    swing = 2 * _PRIOR_SWING**2 * np.minimum(so_far.level**2 / so_far.spread, 1) * size

    own, other = own.times(usual), other.times(usual)
    differ = wary and _one_later(_weeks_differ(own, other, relative), 0)
    swing *= np.exp(-((days / np.where(differ, _WARY_DAYS, _PRIOR_DAYS)) ** 2) / 2)
    twice = np.minimum(days / 2, 1) * np.exp(-((days / _WEEK) ** 2))
    known = dispersion(own, other, relative=relative)
    priors = swing, swing * np.minimum(1 + days, _WEEK)
    return Dispersion(
        *(
            1 + np.maximum((_one_later(found) - 1) * busy, np.maximum(prior, twice))
            for found, prior in zip(known, priors, strict=True)
        )
    )


def _weeks_differ(own: Trials, other: Trials, relative: bool) -> Bools:
    """By each day, whether the weeks so far have differed, be it by a shift or by swings."""
    days = own.n.shape[-1]
    if days < 2 * _WEEK:
        return np.zeros(own.n.shape, dtype=bool)
    steps = _steps([_by_week(own), _by_week(other)], relative)
    differ = steps.squared.cumsum(axis=-1) > 2.5 * steps.counted.cumsum(axis=-1)
    return _one_later(differ, 0, keep_last=True)[..., np.arange(1, days + 1) // _WEEK]


def rest_of(groups: Trials) -> Trials:
    """For each group along the first axis, all the others together."""
    return groups.map(lambda sums: (sums.sum(axis=0) - sums).round(9))


def of_pair(own: Floats, own_n: Floats, other: Floats, other_n: Floats) -> Floats:
    """A pair's dispersion, from each group's against the rest, which spares one for every pair.

    The smaller group makes more of the pair's variance, and so counts for more.
    """
    return own + (other - own) * own_n / np.maximum(own_n + other_n, 1e-12)


def recent(values: Floats | Bools, length: int, axis: int = -1) -> Floats:
    """Running sums over the last `length` places."""
    total = np.cumsum(values, axis=axis, dtype=float).swapaxes(axis, -1)
    total[..., length:] -= total[..., :-length].copy()
    return total.swapaxes(axis, -1)


def _between_days(steps: _Steps) -> Floats:
    squared, n = steps.squared, recent(steps.counted, MEMORY)
    typical = np.exp(recent(np.log1p(50 * squared), MEMORY) / np.maximum(n, 1)) / 50
    squared = np.minimum(squared, _DAILY_CAP * np.maximum(typical, 0.4))
    up, down = (recent(squared * way, MEMORY) for way in (steps.size > 0, steps.size < 0))
    return 1 + _excess(up, down, n, _DAILY_DOUBT)


def _between_weeks(steps: _Steps, daily: Floats) -> Floats:
    """The further factor by which weeks differ."""

    def remembered(values: np.ndarray) -> np.ndarray:
        """With a further axis, for each week and those before it."""
        weeks = min(MEMORY // _WEEK, values.shape[-1])
        padding = np.zeros((*values.shape[:-1], weeks - 1), values.dtype)
        return sliding_window_view(np.concatenate([padding, values], axis=-1), weeks, axis=-1)

    swing = steps.counted & (np.abs(steps.size) <= _SHIFT)
    counted, rising = remembered(swing), remembered(steps.size > 0)
    squared, n = remembered(steps.squared * swing) / daily[..., None], counted.sum(axis=-1)
    ordered = np.sort(np.where(counted, squared, np.inf), axis=-1)
    median = np.take_along_axis(ordered, np.maximum(n[..., None] - 1, 0) // 2, axis=-1)
    squared = np.minimum(squared, _WEEKLY_CAP * np.maximum(median, 0.5))
    up, down = (squared.sum(axis=-1, where=way) for way in (rising, ~rising))
    doubt = _WEEKLY_DOUBT - 12 * (1 - 1 / daily)  # Where days swing, weeks probably do too.
    most = _SHIFT**2 / 2 / steps.variance / daily
    return 1 + np.minimum(_PERSISTENCE * _excess(up, down, n, doubt), most)


def _excess(up: Floats, down: Floats, n: Floats, doubt: Floats | float) -> Floats:
    """How far `n` squared steps lie above chance, as far as they show that they do."""
    # The smaller of two sums is a little under half of their total.
    mean = np.maximum(2 * np.minimum(up, down) / np.maximum(n - np.sqrt(n) / 2, 1), 1)
    freedom = np.maximum(n * 2 / 3, 1)  # Successive steps share a day.
    log_odds = freedom / 2 * (mean - 1 - np.log(mean)) - np.log(freedom) / 2 - doubt
    cautious = mean * (1 + _MARGIN * np.sqrt(2 / np.maximum(freedom, 8)) * (mean > 1))
    return (cautious - 1) / (1 + np.exp(-2 * log_odds))


def _steps(sides: Sequence[Trials], relative: bool, lag: int = 1) -> _Steps:
    if relative:
        figures = [np.log(side.rate) for side in sides]
        variance = sum(side.variance / side.rate**2 for side in sides)
    else:
        figures, variance = [side.rate for side in sides], sum(side.variance for side in sides)
    figure, variance = figures[0] - sum(figures[1:]), np.asarray(variance)
    active = (sides[0].n > 0) & (sides[-1].n > 0)
    places = np.where(active, np.arange(active.shape[-1]), -1)
    before = np.roll(np.maximum.accumulate(places, axis=-1), lag, axis=-1)
    before[..., :lag] = -1
    level = 1 if relative else np.maximum(sides[0].level, sides[-1].level)
    return _Steps(
        (figure - np.take_along_axis(figure, before, axis=-1)) / level,
        (variance + np.take_along_axis(variance, before, axis=-1)) / level**2,
        active & (before >= 0),
    )


def _by_week(days: Trials) -> Trials:
    whole = days.n.shape[-1] // _WEEK * _WEEK
    return days.map(lambda x: x[..., :whole].reshape(*x.shape[:-1], -1, _WEEK).sum(axis=-1))


def _one_later(values: np.ndarray, first: float = 1, *, keep_last: bool = False) -> np.ndarray:
    later = np.concatenate([np.full_like(values[..., :1], first), values], axis=-1)
    return later if keep_last else later[..., :-1]
