"""Builds the grid channel: the commonest destinations of the drivers who start in each cell."""

from shunlu.events.logs import LogReader
from shunlu.matching.ranking.learned import ALL_DAY, HOURS_A_PERIOD
from shunlu.models.repository import Arrays

ENDS_A_CELL = 5
# Fewer journeys say more about those drivers than about their cell.
MIN_JOURNEYS = 5

# A journey is a trip's destination or, for a trip with none, the end of a completed order.
_SQL = f"""
WITH journeys AS (
    SELECT DISTINCT cell, floor(hour / {HOURS_A_PERIOD})::BIGINT AS period,
        CASE WHEN end_cell != 0 THEN end_cell ELSE item_end_cell END AS ends,
        CASE WHEN query_id = '' THEN request_id ELSE query_id END AS journey
    FROM outcomes
    WHERE topic = 'order' AND cell != 0 AND (end_cell != 0 OR completed) AND hour NOT NULL
), counts AS (
    SELECT cell, coalesce(period, {ALL_DAY}) AS period, ends, count() AS n FROM journeys
    WHERE ends != 0 GROUP BY GROUPING SETS ((cell, period, ends), (cell, ends))
)
SELECT cell, period, ends AS end_cell, (n / sum(n) OVER start)::FLOAT AS share FROM counts
WINDOW start AS (PARTITION BY cell, period)
QUALIFY sum(n) OVER start >= {MIN_JOURNEYS}
    AND row_number() OVER (start ORDER BY n DESC, ends) <= {ENDS_A_CELL}
ORDER BY cell, period, share DESC, ends
"""


def mine_grid(logs: LogReader) -> Arrays:
    return logs.columns(_SQL)
