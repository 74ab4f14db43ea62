"""Whether another round is worth its work."""

import math

from bnx.inference.mte.settings import Tuning
from bnx.inference.mte.work import Meter
from bnx.inference.problem import SAMPLED_AIM, WORST

_MOST_FALL = 4.0
_MOST_PATIENCE = 10  # with more effort, so much more is spent on the way to any answer at all


class Pace:
    """Of one run. A query has several if some of its moments are ratios."""

    def __init__(self, meter: Meter, settings: Tuning) -> None:
        self._meter, self._settings, self._start = meter, settings, meter.spent
        self.share = settings.ratio_effort if settings.aim_share < 1 else 1.0
        """Of the query's effort."""
        self.restart()

    def restart(self) -> None:
        self.stalls, self.least_error, self._least_roughness = 0.0, math.inf, math.inf
        self._gain, self._claims = math.inf, list[float]()

    @property
    def spent(self) -> float:
        return self._meter.spent - self._start

    def affords(self, work: float, multiple: float = 1.0) -> bool:
        """Whether so much more would keep the run within a multiple of its effort."""
        own = min(multiple, 1) * self.share + max(multiple - 1, 0)  # the excess is not shared out
        return work < min(self._meter.work, own * self._meter.effort - self.spent)

    def credible(self, error: float) -> float:
        """After a round that gained nothing, a sudden fall may be two orders agreeing by luck."""
        *earlier, last = self._claims or [0.0]
        self._claims.append(error)
        is_erratic = min(earlier, default=math.inf) < last < WORST
        return max(error, last / _MOST_FALL) if is_erratic else error

    def record(self, error: float, roughness: float, work: float, is_rippled: bool) -> None:
        """A round that compared two orders. No refining removes the error of a ripple."""
        # A cheap round may fail many times, as it must while it closes in on a narrow peak.
        costly, more = self._settings.costly_round, self._meter.effort / self._settings.usual_effort
        costly *= min(max(more, 1), _MOST_PATIENCE) if self.least_error > WORST else 1
        stall = min(1, work / costly + 0.1)
        stall *= 1 if roughness > self._least_roughness / 2 else 0.4
        if (error == math.inf or is_rippled) and self.least_error <= SAMPLED_AIM:
            stall = 1
        self.stalls = 0 if error < self.least_error / 2 else self.stalls + stall
        self._gain = self.least_error / error
        if self.least_error == math.inf:
            self._gain = self._settings.usual_gain
        elif error > WORST:  # so poor an error may hide progress
            self._gain = max(self._gain, self._least_roughness / (roughness or math.inf))
        self.least_error = min(self.least_error, error)
        self._least_roughness = min(self._least_roughness, roughness)

    def is_worth(self, work: float, loosest: float) -> bool:
        """A round of this work. `loosest` is the largest error that may be reported."""
        settings, good = self._settings, min(SAMPLED_AIM, loosest)
        if self.affords(work, settings.early_effort):
            return True
        if self.least_error > good:  # else another method may do better with what is left
            return self.affords(self._work_to(good, work), settings.most_effort)
        if self._gain > settings.least_gain and self.affords(work):
            return True
        is_far = self.least_error > settings.close
        return is_far and self.affords(self._work_to(settings.close, work), settings.closing_effort)

    def _work_to(self, error: float, work: float) -> float:
        """If each round gains as much as the last did."""
        if not self._gain > 1:
            return math.inf
        left = math.log(min(self.least_error, self._settings.lost) / error)
        rounds = min(math.ceil(left / math.log(self._gain)), self._settings.most_piece_rounds)
        return work * sum(self._settings.growth**each for each in range(max(rounds, 1)))
