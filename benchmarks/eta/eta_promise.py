"""The total's error beside plain LightGBM on the same columns, and what the p90 covers."""

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.eta.eta_data import NAIROBI, PLACES, print_table, sendy_frame
from benchmarks.workload import data_folder
from shunlu.api import predict_eta, train_eta
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import bootstrap_mean

OWN_NAMES = {"distance_m": "metres", "temperature_c": "celsius"}
TIMES = ["placed_at", "accepted_at", "arrived_at", "picked_up_at", "reached_at"]


def totals_s(frame):
    return (frame.reached_at - frame.placed_at).dt.total_seconds().to_numpy()


def plain_lightgbm_s(known, asked):
    """Fits LightGBM's defaults, with L1 loss, to every column that is known at placing."""

    def rows(frame):
        placed = frame.placed_at.dt
        own = frame.drop(columns=["order_id", "courier_id", "promised_at", *TIMES], errors="ignore")
        own = own.assign(hour=placed.hour + placed.minute / 60, weekday=placed.day_of_week)
        if "promised_at" in frame:
            own["lead_s"] = (frame.promised_at - frame.placed_at).dt.total_seconds()
        merchants = known.merchant_id.unique()
        is_known = own.merchant_id.isin(merchants)
        return own.assign(merchant_id=pd.Categorical(own.merchant_id.where(is_known), merchants))

    data = lightgbm.Dataset(rows(known), totals_s(known))
    return boost(data, 100, objective="l1").predict(rows(asked))


def compared(name, known, asked, features=(), **cases):
    """Yields a row with no history, and one for each case: the columns that its orders lack."""
    options = {"timezone": NAIROBI.key, "quiet": True}
    model = train_eta(known, features=features, **options)
    actual_s = totals_s(asked)
    plain_s = np.abs(plain_lightgbm_s(known, asked) - actual_s)

    def row(label, found, theirs_s):
        errors_s = np.abs(found.table.total_s.to_numpy() - actual_s)
        covered = bootstrap_mean(actual_s <= found.table.total_p90_s.to_numpy())
        gap = f"{bootstrap_mean(errors_s - theirs_s):+,.1f}"
        return [label, f"{errors_s.mean():,.1f}", f"{theirs_s.mean():,.1f}", gap, f"{covered:.1%}"]

    yield row(name, predict_eta(asked, model, **options), plain_s)
    yield row("… with `--history`", predict_eta(asked, model, history=asked, **options), plain_s)
    for case, lacking in cases.items():
        fewer = [each.drop(columns=lacking) for each in (known, asked)]
        found = predict_eta(fewer[1], model, skip_checks=True, **options)
        yield row(f"… asked without {case}", found, np.abs(plain_lightgbm_s(*fewer) - actual_s))


def scheduled_cabs(data):
    """Returns YourCabs' bookings that ended within a day, with the pickup time as the promise."""
    cabs = pd.read_csv(data / "yourcabs" / "bookings.csv.gz")
    names = {"booking_created": "placed_at", "from_date": "promised_at", "to_date": "reached_at"}
    frame = pd.DataFrame(
        {ours: pd.to_datetime(cabs[its], format="%m/%d/%y %H:%M") for its, ours in names.items()}
    )
    own = ["travel_type_id", "package_id", "vehicle_model_id"]
    frame = frame.join(cabs[own]).assign(merchant_id=cabs.from_area_id.astype(str))
    is_sound = (frame.placed_at <= frame.reached_at) & (totals_s(frame) <= 86_400)
    frame = frame[is_sound & cabs.from_area_id.notna()].sort_values("placed_at")
    cut = int(0.75 * len(frame))
    return frame[:cut], frame[cut:], own


def busy_town(count=50_000):
    """Simulates totals that mostly follow three columns of the user's, which interact."""
    random = np.random.default_rng(1)
    merchants, on_shift = random.integers(300, size=count), random.integers(3, 120, count)
    waiting = np.round(on_shift * random.lognormal(0, 0.4, count))
    items = random.geometric(0.3, count)
    usual_s = random.normal(1200, 150, 300)[merchants] + 60 * items
    total_s = (usual_s + 900 * (waiting / on_shift) ** 1.5) * random.lognormal(0, 0.1, count)
    placed = pd.Timestamp("2026-03-02") + pd.to_timedelta(60 * np.arange(count), "s")
    own = {"on_shift": on_shift, "waiting": waiting, "items": items}
    reached = placed + pd.to_timedelta(total_s.round(), "s")
    frame = pd.DataFrame(
        {"merchant_id": merchants.astype(str), "placed_at": placed, "reached_at": reached, **own}
    )
    return frame[: count * 4 // 5], frame[count * 4 // 5 :], list(own)


def scenarios(data):
    whole = [sendy_frame(data, part) for part in ("train", "test")]
    cut = [each.drop(columns=[*PLACES, "arrived_at"]) for each in whole]
    own = [each.rename(columns=OWN_NAMES) for each in cut]
    yield compared("Sendy, whole", *whole, ["platform"], places=PLACES)
    yield compared("Sendy, no places, three stages", *cut, ["platform"], distance=["distance_m"])
    features = [*OWN_NAMES.values(), "platform"]
    yield compared("the same, as three attributes", *own, features, metres=["metres"])
    yield compared("YourCabs, scheduled", *scheduled_cabs(data))
    yield compared("**simulated**, three attributes", *busy_town(), waiting=["waiting"])


if __name__ == "__main__":
    header = ["the total", "MAE, s", "plain LightGBM", "the difference", "the p90 covers"]
    print_table(header, (row for rows in scenarios(data_folder(__doc__)) for row in rows))
    print("Targets, on Sendy: a difference of at most 0, and a p90 that covers 88 to 92%.")
