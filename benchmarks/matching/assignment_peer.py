"""Solves one instance with VROOM or PyVRP, and prints each trip's stops as JSON.

It runs under its own Python, and shares no code with shunlu. Places are numbered: the origins, the
destinations, the pickups and the drop-offs. Times are whole tenths of a second. The solvers'
distances are the driving times, which lets them limit and minimise those.
"""

import json
import sys
from time import process_time

import numpy as np
import pyvrp
import vroom

PYVRP_CPU_S = 100
VROOM_LEVEL = 3
# The best of 1,000, 3,000 and 10,000 s on a validation instance.
PRIZE = 100_000


class Instance:
    def __init__(self, path: str, dwells: str) -> None:
        """Dwells that stops at one place share must be part of the durations. Separate ones are
        stricter, but they can be service times, with which the solvers often do better.
        """
        arrays = np.load(path)
        self.drives = arrays["drives"]
        self.durations = arrays["durations"] if dwells == "shared" else self.drives
        self.service = 0 if dwells == "shared" else int(arrays["dwell"])
        # Rows of the earliest and the latest departure, and the most driving.
        self.trips = arrays["trips"].tolist()
        # Rows of the earliest and the latest pickup.
        self.orders = arrays["orders"].tolist()
        self.seats = int(arrays["seats"])
        self.first_pickup = 2 * len(self.trips)
        self.first_dropoff = self.first_pickup + len(self.orders)


def by_vroom(instance: Instance) -> dict[int, list[int]]:
    """A car may wait without limit, so its latest departure does not matter."""
    problem, count = vroom.Input(), len(instance.trips)
    problem.set_durations_matrix("car", instance.durations.astype(np.uint32))
    if not instance.service:
        problem.set_distances_matrix("car", instance.drives.astype(np.uint32))
    by_distance = vroom.VehicleCosts(per_hour=0, per_km=1000)
    for i, (earliest, _, most) in enumerate(instance.trips):
        limits = (
            {"max_travel_time": most}
            if instance.service
            else {"max_distance": most, "costs": by_distance}
        )
        problem.add_vehicle(
            vroom.Vehicle(
                i,
                start=i,
                end=count + i,
                capacity=[instance.seats],
                time_window=vroom.TimeWindow(earliest, 10**7),
                **limits,
            )
        )
    for i, window in enumerate(instance.orders):
        pickup, dropoff = instance.first_pickup + i, instance.first_dropoff + i
        windows = [vroom.TimeWindow(*window)]
        problem.add_shipment(
            vroom.ShipmentStep(pickup, pickup, 0, instance.service, windows),
            vroom.ShipmentStep(dropoff, dropoff, 0, instance.service),
            amount=vroom.Amount([1]),
        )
    steps = problem.solve(exploration_level=VROOM_LEVEL, nb_threads=1).routes
    stops = steps[steps["type"].isin(["pickup", "delivery"])]
    return {int(i): each["id"].astype(int).tolist() for i, each in stops.groupby("vehicle_id")}


def by_pyvrp(instance: Instance) -> dict[int, list[int]]:
    count = len(instance.trips)
    data = pyvrp.ProblemData(
        locations=[pyvrp.Location(0, 0) for _ in instance.drives],
        clients=[],
        depots=[pyvrp.Depot(i) for i in range(2 * count)],
        vehicle_types=[
            pyvrp.VehicleType(
                capacity=[instance.seats],
                start_depot=i,
                end_depot=count + i,
                tw_early=earliest,
                start_late=latest,
                max_distance=most,
            )
            for i, (earliest, latest, most) in enumerate(instance.trips)
        ],
        distance_matrices=[instance.drives],
        duration_matrices=[instance.durations],
        shipments=[
            pyvrp.Shipment(
                instance.first_pickup + i,
                instance.first_dropoff + i,
                *window,
                pickup_service_duration=instance.service,
                delivery_service_duration=instance.service,
                amount=[1],
                prize=PRIZE,
                required=False,
            )
            for i, window in enumerate(instance.orders)
        ],
    )
    until_s = process_time() + PYVRP_CPU_S
    best = pyvrp.solve(data, lambda _: process_time() > until_s, collect_stats=False).best
    firsts = {
        pyvrp.ActivityType.PICKUP: instance.first_pickup,
        pyvrp.ActivityType.DELIVERY: instance.first_dropoff,
    }
    return {
        route.vehicle_type(): [
            firsts[each.type] + each.idx for each in route if each.type in firsts
        ]
        for route in best.routes()
    }


if __name__ == "__main__":
    name, dwells, path = sys.argv[1:]
    loaded, started_s = Instance(path, dwells), process_time()
    routes = {"VROOM": by_vroom, "PyVRP": by_pyvrp}[name](loaded)
    print(json.dumps({"cpu_s": process_time() - started_s, "routes": routes}))
