"""The commands that are timed, with their arguments, and those that are exempt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str
    """`@name` is an input, and `{size}` is the size. A command writes to `out`."""
    size: int | str
    """This is a count at the small scale, or the input whose rows are counted."""
    unit: str
    makes: str = ""
    """The output is kept under this name, as an input of other commands."""
    changes: str = ""
    """The command starts with a copy of this input in `out`."""


_ORDERS = "simulated orders"
_USERS = "simulated users"
_QUERIES = "simulated queries"
_BOOKINGS = "simulated bookings"
_DELIVERIES = "simulated deliveries"
_ACTIONS = "simulated actions"
_EVENTS = "simulated events"
_FIXES = "simulated GPS fixes"

# fmt: off
COMMANDS = (
    Command("roads build", "@map.osm.pbf --out out", "roads", "real segments", makes="roads"),
    Command("roads route", "@pairs.csv --roads @manhattan --out out.csv",
            "pairs.csv", "real pairs"),
    Command("roads calibrate", "@pairs.csv --roads @manhattan --out out",
            "pairs.csv", "real trips"),
    Command("match", "--roads @manhattan --orders @demand/orders.csv --trips @demand/trips.csv "
            "--out out.csv", "demand/orders.csv", f"{_ORDERS}, and a trip to 20"),
    Command("assign", "--roads @manhattan --orders @demand/orders.csv --trips @demand/trips.csv "
            "--out out.csv", "demand/orders.csv", f"{_ORDERS}, and a trip to 20"),
    Command("replay", "--roads @manhattan --orders @demand/orders.csv --trips @demand/trips.csv "
            "--walk-m 0 --out out", "demand/orders.csv", f"{_ORDERS}, and a trip to 20"),
    Command("store copy", "--from @state --to out", "demand/orders.csv", _ORDERS),
    Command("simulate", "--roads @manhattan --days 3 --orders {size} --drivers {size} "
            "--experiment @experiment.toml --out out", 300, f"{_ORDERS} a day", makes="logs"),
    Command("logs import", "@shown.csv --timezone UTC --out out", "shown.csv", "simulated rows"),
    Command("profiles build", "@logs --models out", "logs/events", _EVENTS),
    Command("profiles load", "@users.csv --features orders_90d,coupon_share --models out --promote",
            "users.csv", _USERS, makes="profiles"),
    Command("recall build", "@logs --models out", "logs/events", _EVENTS),
    Command("rank train", "@logs --ranker lr --models out", "logs/events", _EVENTS),
    Command("rank compare", "@logs --ranker lr --out out.html", "logs/events", _EVENTS),
    Command("experiment report", "trial --logs @logs --out out.html", "logs/events", _EVENTS),
    Command("models list", "--models @profiles", "users.csv", f"{_USERS} in a dictionary"),
    Command("models promote", "profiles --models out",
            "users.csv", f"{_USERS} in a dictionary", changes="profiles"),
    Command("models rollback", "profiles --models out",
            "users.csv", f"{_USERS} in a dictionary", changes="profiles"),
    Command("models shadow", "one_off/1 --models out",
            "logs/events", f"{_EVENTS} behind a ranker", changes="ranker"),
    Command("models import", "@booster.txt --name one_off --out out", 100, "trees"),
    Command("models check", "one_off/1 --models @ranker --logs @logs --out out.html",
            "logs/events", _EVENTS),
    Command("uplift train", "@trial.csv --treatment arm --control none --outcome ordered "
            "--redeemed redeemed --features orders_90d,days_since_order,coupon_share,order_value "
            "--learner t --out out", "trial.csv", _USERS, makes="uplift"),
    Command("uplift score", "@users.csv --model @uplift --out out.csv", "users.csv", _USERS),
    Command("coupons allocate", "@options.parquet --budget 50000 --out out.parquet",
            "options.parquet", "simulated options"),
    Command("coupons plan", "@users.csv --model @uplift --coupon off_2=2 --coupon off_5=5 "
            "--budget 20000 --out out.csv", "users.csv", _USERS),
    Command("coupons publish", "@users.csv --column coupon=arm --campaign spring --models out "
            "--ends 2099-01-01 --promote", "users.csv", _USERS, makes="coupons"),
    Command("coupons end", "spring --models out",
            "users.csv", f"{_USERS} in a dictionary", changes="coupons"),
    Command("coupons best", "@users.csv --model @uplift --count 5000 --out out.csv",
            "users.csv", _USERS),
    Command("campaign segments", "@purchases.csv --as-of 2024-03-01 --out out.csv",
            "purchases.csv", _ORDERS),
    Command("campaign design", "@users.csv --model @uplift --count 5000 --seed 0 "
            "--send-time 2024-02-01 --out out", "users.csv", _USERS, makes="campaign"),
    Command("campaign report", "@campaign --orders @purchases.csv --send-cost 0.05 --out out",
            "purchases.csv", _ORDERS),
    Command("subsidy simulate", "--queries-a-day {size} --randomised 10000 --out out",
            1500, f"{_QUERIES} a day", makes="market"),
    Command("subsidy features", "@market/observational.csv --out out.csv",
            "market/observational.csv", _QUERIES),
    Command("subsidy plan", "@market/observational.csv --model @elasticity --rate 0.03 "
            "--start 2024-01-08T00:00 --models out --promote",
            "market/observational.csv", _QUERIES, makes="subsidies"),
    Command("subsidy replan", "@market/observational.csv --at 2024-01-11T00:00 --models out",
            "market/observational.csv", _QUERIES, changes="subsidies"),
    Command("subsidy report", "@market/observational.csv --models @subsidies --out out",
            "market/observational.csv", _QUERIES),
    Command("subsidy backtest", "--queries-a-day {size} --days 2 --out out",
            1000, f"{_QUERIES} a day"),
    Command("safety simulate", "--bookings {size} --out out", 2000, _BOOKINGS, makes="bookings"),
    Command("safety train risk", "@bookings/bookings.csv --chat @bookings/chat.csv --out out",
            "bookings/bookings.csv", _BOOKINGS, makes="risk"),
    Command("safety train responsibility", "@bookings/disputes.csv --positions "
            "@bookings/positions.csv --out out", "bookings/disputes.csv", "simulated disputes"),
    Command("safety train deviation", "@rides/points.csv --labels @rides/labels.csv "
            "--roads @manhattan --out out", "rides/points.csv", _FIXES),
    Command("safety scan", "@rides/points.csv --roads @manhattan --out out.csv",
            "rides/points.csv", _FIXES),
    Command("safety score", "@bookings/bookings.csv --chat @bookings/chat.csv --model @risk "
            "--out out.csv", "bookings/bookings.csv", _BOOKINGS),
    Command("safety rules", "--model @risk",
            "bookings/bookings.csv", f"{_BOOKINGS} behind a model"),
    Command("safety labels", "--tickets @tickets.csv --out out.csv",
            "tickets.csv", "simulated tickets"),
    Command("eta simulate", "--days 4 --orders {size} --out out",
            150, f"{_DELIVERIES} a day", makes="town"),
    Command("eta train", "@town/deliveries.csv --learners linear,lightgbm --out out",
            "town/deliveries.csv", _DELIVERIES, makes="eta"),
    Command("eta predict", "@town/deliveries.csv --model @eta --out out.csv",
            "town/deliveries.csv", _DELIVERIES),
    Command("travel simulate", "--users {size} --items 240 --out out", 40, _USERS, makes="shop"),
    Command("travel train", "@shop/actions.csv --items @shop/items.csv --ranker trees --out out",
            "shop/actions.csv", _ACTIONS, makes="travel"),
    Command("travel evaluate", "@shop/actions.csv --items @shop/items.csv --ranker trees --out out",
            "shop/actions.csv", _ACTIONS),
    Command("travel catalogue", "@items.csv --model @travel --out out",
            "items.csv", "simulated items"),
    Command("travel compare", "@shop/actions.csv --experiment trial --logs @travel-logs",
            "shop/actions.csv", _ACTIONS),
    Command("funnel train", "@impressions.csv --features category,price,rating,discount,affinity "
            "--categorical category --time time --kind esmm --out out",
            "impressions.csv", "simulated impressions", makes="funnel"),
    Command("funnel score", "@impressions.csv --model @funnel --out out.csv",
            "impressions.csv", "simulated impressions"),
)

# These only make inputs, since the commands are timed above on other arguments.
PREPARATIONS = (
    Command("rank train", "@logs --ranker lr --models out", 0, "", makes="ranker"),
    Command("subsidy features", "@market/randomised.csv --out out.csv", 0, "", makes="queries.csv"),
    Command("uplift train", "@queries.csv --treatment subsidy --control 0 --outcome ordered "
            "--features origin_lat,origin_lng,hour,weekday,price --learner s --out out",
            0, "", makes="elasticity"),
)
# fmt: on

_NEEDS_SERVER = "It needs a running server."
EXEMPT = {
    "demo": "It has no input, and its steps are other commands.",
    "protos": "It has no input, and copies a few fixed files.",
    "serve": "It is the server.",
    "models compare": "It needs the logs of a server with a shadow.",
    "safety train chat": "It needs a download, and the benchmark `chat` times it.",
    "status": _NEEDS_SERVER,
    "load": _NEEDS_SERVER,
    "roads traffic": _NEEDS_SERVER,
    "roads reload": _NEEDS_SERVER,
    "experiment start": _NEEDS_SERVER,
    "experiment ramp": _NEEDS_SERVER,
    "experiment stop": _NEEDS_SERVER,
    "experiment list": _NEEDS_SERVER,
}
