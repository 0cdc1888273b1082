"""What one group's thresholds can achieve, and the rule that lands on a wanted point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from ..data import Floats
from ..policy.parameters import Threshold
from ..tolerance import Rate

_GRID = 200
RATE_SLIP = 0.05
"""The relative error in the overall selection rate that is accepted to avoid drawing lots."""
_CLOSE = 0.0005


@dataclass(frozen=True)
class Curve:
    """A group's scores, and those of its positives, both rising. A point is (selected, hits)."""

    scores: Floats
    positives: Floats

    def points(self, cuts: Floats) -> Floats:
        """The point of each threshold, shape (2, len(cuts))."""
        return np.array(
            [len(s) - s.searchsorted(cuts) for s in (self.scores, self.positives)], float
        )

    @cached_property
    def grid(self) -> Floats:
        """Falling thresholds at even ranks, from one that selects nobody to one that takes all."""
        ranks = np.linspace(0, len(self.scores) - 1, _GRID).astype(int)
        return np.append(np.inf, np.unique(self.scores[ranks])[::-1])

    def hull(self) -> Floats:
        """The corners of the upper convex hull of the points, which is an isotonic calibration."""
        points = self.points(self.grid)
        rows, hits = np.diff(points)
        return points[:, isotonic_regression(hits / rows, weights=rows, increasing=False).blocks]

    def size(self, rate: Rate) -> int:
        n, positives = len(self.scores), len(self.positives)
        return {"selection_rate": n, "tpr": positives, "fpr": n - positives}[rate]

    def rate(self, rate: Rate, points: Floats) -> Floats:
        selected, hits = points
        top = selected if rate == "selection_rate" else hits if rate == "tpr" else selected - hits
        return top / max(self.size(rate), 1)

    def nearest(self, wanted: Floats, rates: list[Rate]) -> tuple[Threshold, Floats]:
        """The single threshold whose rates come closest to those of the wanted point."""
        cuts, points = self._near(wanted)
        # Of thresholds that are equally close, the one that selects the wanted number.
        best = int(np.lexsort((abs(points[0] - wanted[0]), self._miss(points, wanted, rates)))[0])
        return Threshold({}, self._short(cuts[best])), points[:, best]

    def mixed(self, wanted: Floats, rates: list[Rate]) -> Threshold:
        """The rule that reaches the wanted point while leaving the fewest rows to a draw."""
        single, reached = self.nearest(wanted, rates)
        if self._miss(reached, wanted, rates) <= _CLOSE:
            return single
        cuts, points = self._near(wanted)
        split = int(np.clip(points[0].searchsorted(wanted[0]), 1, len(cuts) - 1))
        fewer, more = points[:, :split, None], points[:, None, split:]
        width = more[0] - fewer[0]
        chance = np.clip((wanted[0] - fewer[0]) / width, 0, 1)
        miss = self._miss(fewer + chance * (more - fewer), wanted, rates)
        allowed = np.where(miss <= max(_CLOSE, miss.min()), width, np.inf)
        upper, lower = np.unravel_index(allowed.argmin(), allowed.shape)
        share = round(float(chance[upper, lower]), 6)
        score, draw_from = self._short(cuts[upper]), self._short(cuts[split + lower])
        if share in (0, 1):
            return Threshold({}, draw_from if share else score)
        return Threshold({}, score, draw_from, share)

    def _near(self, wanted: Floats) -> tuple[Floats, Floats]:
        """The grid, with the thresholds on either side of the wanted count and of its hits."""
        cuts = [self.grid]
        for scores, count in zip((self.scores, self.positives), wanted, strict=True):
            if len(scores):
                at = int(np.clip(len(scores) - np.ceil(count), 0, len(scores) - 1))
                above = scores.searchsorted(scores[at], "right")
                cuts.append(scores[[at, min(above, len(scores) - 1)]])
        falling = np.unique(np.concatenate(cuts))[::-1]
        return falling, self.points(falling)

    def _miss(self, points: Floats, wanted: Floats, rates: list[Rate]) -> Floats:
        return np.max([abs(self.rate(r, points) - self.rate(r, wanted)) for r in rates], axis=0)

    def _short(self, cut: float) -> float | None:
        """The shortest decimal that selects the same rows, so as to reveal no one's score."""
        if cut == np.inf:
            return None
        at = self.scores.searchsorted(cut)
        below = self.scores[at - 1] if at else cut - max(abs(cut), 1)
        for digits in range(1, 17):
            for guess in (cut, (below + cut) / 2):
                if below < (short := float(f"{guess:.{digits}g}")) <= cut:
                    return short
        return float(cut)


def cutoff(scores: Floats, rate: float) -> Threshold:
    """The rule that selects this share of the scores. It draws lots only among large ties."""
    curve = Curve(np.sort(scores), np.empty(0))
    wanted = np.array([rate * len(scores), 0])
    rule, reached = curve.nearest(wanted, ["selection_rate"])
    if abs(reached[0] - wanted[0]) <= max(1, RATE_SLIP * wanted[0]):
        return rule
    return curve.mixed(wanted, ["selection_rate"])


def mirrored(rule: Threshold) -> Threshold:
    """The rule for the negated score."""
    score, draw_from = (None if x is None else 0.0 - x for x in (rule.score, rule.draw_from))
    return replace(rule, score=score, draw_from=draw_from)
