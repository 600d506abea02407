"""Runs ranked searches in the high street, where a driver goes from a to e."""

from shunlu.matching.cells import cell_of
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.model_kinds import live_models
from shunlu.stopwatch import Stopwatch
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, NOW_S, trip

NO_QUOTAS = dict.fromkeys(
    ("most_on_the_way", "nearest", "best_paid", "closest_in_time", "grid", "graph"), 0
)


def cell_at(name):
    return cell_of(TOWN.roads.snap(TOWN.at(name), name))


def order_from(id, east_m, end="d", late_s=0, **fields):
    """Makes an order whose pickup is that far along the street from a."""
    pickup = TOWN.at("a", east_m=east_m)
    return Order(id, pickup, TOWN.at(end), Window(EIGHT_S + late_s), **fields)


def matcher_of(items, repository=None, demotions=(), rider_side=(), **one_off):
    settings = MatchingSettings(one_off=one_off, rider_side=dict(rider_side))
    rankers = Rankers(settings.ranking(), repository and live_models(repository))
    rankers.use_demotions(demotions)
    matcher = Matcher.empty(RoadCosts(TOWN.roads, settings), settings, rankers)
    for item in items:
        matcher.add(item, NOW_S)
    return matcher


def ranked(matcher, limit=1000, **fields):
    return matcher.match_orders(trip("trip", **fields), limit, NOW_S, Stopwatch())[0]


def words(ranking, column):
    """Returns the names in `channels` or `demotions`, by id."""
    texts = ranking.layout.columns(ranking.rows, ranking.features, {})[column]
    return {id: set(text.split(";")) - {""} for id, text in zip(ranking.ids, texts, strict=True)}


def found_by(ranking, channel):
    return {id for id, names in words(ranking, "channels").items() if channel in names}
