"""The slow reference for hour factors, which steps through a drive a quarter of an hour at a time.

Local hours begin on such a step in every zone of today.
"""

from datetime import datetime
from functools import cache

STEP_S = 900


class ReferenceHours:
    def __init__(self, roads):
        @cache
        def factor_of(step):
            local = datetime.fromtimestamp(step * STEP_S, roads.zone)
            return roads.manifest.hour_factors[24 * local.weekday() + local.hour]

        self._factor_of = factor_of
        self.greatest = max(roads.manifest.hour_factors)

    def factor(self, time_s):
        return self._factor_of(time_s // STEP_S)

    def factors(self, from_s, to_s):
        return {self.factor(time_s) for time_s in (from_s, *steps_between(from_s, to_s))}

    def arrival_s(self, time_s, duration_s_at):
        """`duration_s_at(factor)` is the time of the whole drive under that factor."""
        rest = 1
        while True:
            whole_s = duration_s_at(self.factor(time_s))
            step_ends_s = (time_s // STEP_S + 1) * STEP_S
            if time_s + rest * whole_s <= step_ends_s:
                return time_s + rest * whole_s
            rest -= (step_ends_s - time_s) / whole_s
            time_s = step_ends_s


def steps_between(from_s, to_s):
    return range(int(from_s // STEP_S + 1) * STEP_S, int(to_s) + 1, STEP_S)
