from datetime import datetime

from shunlu.roads.dated_bans import DatedBans
from shunlu.roads.streets import NO_SEGMENT


def banned_on(town, date):
    """Names the drives that a town's dated bans close on a date, by their junctions: ab, abc."""
    roads, streets = town.roads, town.roads.streets
    noon_s = datetime.fromisoformat(f"{date} 12:00Z").timestamp()
    in_force = DatedBans(roads.manifest.ban_schedules, roads.zone).in_force(noon_s, noon_s)

    def start(segment):
        link, is_backward = divmod(segment, 2)
        return chr(streets.node_id[int(streets.shape_starts[link + is_backward]) - is_backward])

    return {
        start(first) + start(first ^ 1) + ("" if second == NO_SEGMENT else start(second ^ 1))
        for (first, second), schedule in zip(
            streets.banned.tolist(), streets.ban_schedule.tolist(), strict=True
        )
        if schedule in in_force
    }
