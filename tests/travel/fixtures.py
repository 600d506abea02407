"""A small catalogue, and the committed model to rank it with."""

from functools import cache
from pathlib import Path

from shunlu.geo import Place
from shunlu.models.folder import open_model
from shunlu.travel.actions import Action, ActionKind
from shunlu.travel.calendar import Calendar
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.travel.model import load_model
from shunlu.travel.state import state_of
from shunlu.travel.training.update_catalogue import update_catalogue
from shunlu.travel.traveller import Traveller

SAMPLES = Path(__file__).parent / "format_1"
DAY = 86_400
NOW = 1_704_283_200.0  # Wednesday 3 January 2024, at noon in UTC.
BEIJING, SANYA, HARBIN = Place(39.9, 116.4), Place(18.25, 109.5), Place(45.76, 126.64)

ITEMS = [
    Item("hostel", BEIJING, "hotel", "beijing", price=50),
    Item("inn", Place(39.91, 116.4), "hotel", "beijing", price=200),
    Item("palace", SANYA, "hotel", "sanya", "beach", price=900),
    Item("dive", Place(18.3, 109.5), "tour", "sanya", "beach", price=80),
    Item("regatta", SANYA, "tour", "sanya", from_s=NOW + 50 * DAY, until_s=NOW + 52 * DAY),
    Item("ice", HARBIN, "tour", "harbin"),
    Item("last-year", BEIJING, "tour", until_s=NOW - DAY),
    Item("shut", BEIJING, "tour", available=False),
    Item("insurance"),
]
CATALOGUE = Catalogue(ITEMS)


def did(kind, item_id="", days_ago=0.0, **fields):
    return Action(NOW - days_ago * DAY, ActionKind[kind.upper()], item_id, **fields)


def booked(item_id, in_days, nights, days_ago=40, **fields):
    start_s = NOW + in_days * DAY
    return did("buy", item_id, days_ago, start_s=start_s, end_s=start_s + nights * DAY, **fields)


def traveller(*actions):
    someone = Traveller()
    for action in actions:
        someone.add(action)
    return someone


def state(*actions, calendar=None):
    return state_of(traveller(*actions), CATALOGUE, calendar or Calendar(), NOW)


@cache
def sample_model():
    return load_model(open_model(SAMPLES / "model", "travel"))


@cache
def model():
    return update_catalogue(sample_model(), CATALOGUE)
