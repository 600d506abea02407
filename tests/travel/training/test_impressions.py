from shunlu.travel.training.choices import funnel_steps
from shunlu.travel.training.impressions import STEPS, labelled_impressions, targets_by_request
from shunlu.travel.training.log import ActionLog
from tests.travel.fixtures import CATALOGUE, DAY, NOW, did


def test_actions_are_credited_to_the_latest_impression_of_their_item():
    own = [did("view", "inn", 30), did("view", "inn", 20), did("cart", "inn", 19.9)]
    own += [did("view", "dive", 20), did("buy", "dive", 19.9), did("click", "ice", 19)]
    own += [did("view", "hostel", 20), did("click", "hostel", 12), did("view", "palace", 0)]
    entries = sorted(((f"u{n}", a) for n in range(10) for a in own), key=lambda e: e[1].time_s)
    log = ActionLog(entries, CATALOGUE, {}, [])

    def labels(steps):
        shown = labelled_impressions(log, steps, 0)
        rows = {
            key[1:]: shown.labels[at].tolist() for key, at in shown.rows.items() if key[0] == "u1"
        }
        return shown, [(id, rows[id, time_s]) for id, time_s in rows]

    shown, found = labels(STEPS)
    # The hostel's click came after 8 days, and the palace's outcome is not in yet.
    assert shown.funnel.steps == ("click", "deciding", "buy")
    assert found == [
        ("inn", [0, 0, 0]),
        ("inn", [1, 1, 0]),
        ("dive", [1, 0, 1]),
        ("hostel", [0, 0, 0]),
    ]
    assert "20 actions follow no impression" in shown.notes[-1]
    assert labels(funnel_steps({"micro": ["cart"]}))[0].funnel.steps == ("click", "micro", "buy")


def test_an_interaction_is_the_target_of_the_request_that_showed_its_item():
    own = [did("view", "inn", 30), did("view", "inn", 20), did("view", "hostel", 20)]
    own += [did("view", "palace", 20), did("click", "inn", 19.9), did("visit", "ice", 19)]
    own += [did("buy", "inn", 18), did("click", "hostel", 12), did("click", "unknown", 1)]
    targets = targets_by_request(ActionLog([("u", action) for action in own], CATALOGUE, {}, []))
    by_days_ago = {
        (NOW - time_s) / DAY: {CATALOGUE.items[row].id for row in rows}
        for (_, time_s), rows in targets.items()
    }
    # The ice was never shown, and the hostel's click came after 8 days.
    assert by_days_ago == {20: {"inn"}, 19: {"ice"}, 12: {"hostel"}}
