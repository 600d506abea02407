import json
from contextlib import closing

import pytest

from shunlu.safety.conversation import Party
from shunlu.safety.labels import Invitation, Label, Labels, LabelSource, stored_labels
from shunlu.safety.risk.booking import History
from shunlu.safety.risk.user_profiles import UserHistory, UserRiskProfiles
from shunlu.safety.settings import LabelSettings, RiskSettings
from shunlu.safety.training.labels import most_trusted, read_labels, weighted, write_labels
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from shunlu.tables import ReadOptions
from tests.safety.samples import FORMAT_1

NOW_S = 1_800_000_000
REVIEW, TICKET, SURVEY, GUESS = LabelSource


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path)) as opened:
        yield opened


def label(trip_id, happened, source, time_s=NOW_S):
    return Label(trip_id, "deviation", happened, source, time_s)


def test_a_sample_of_each_kind_of_trip_is_asked_and_a_retry_agrees(store):
    labels = Labels(LabelSettings(ask_alerted=0.5, ask_quiet=0.02), store)

    def asked(kinds, count):
        return [i for i in range(count) if labels.consider_survey(f"{kinds}{i}", kinds, NOW_S)]

    # Within three standard deviations.
    alerted, quiet = asked(["deviation"], 100), asked([], 2000)
    assert 35 <= len(alerted) <= 65
    assert 21 <= len(quiet) <= 59
    assert asked([], 2000) == quiet
    probabilities = sorted(each.chance for each in stored_labels(store, NOW_S)[1])
    assert probabilities == [0.02] * len(quiet) + [0.5] * len(alerted)


def test_the_latest_label_counts_and_an_unasked_answer_is_refused(store):
    labels = Labels(LabelSettings(ask_alerted=1), store)
    labels.consider_survey("asked", ["deviation"], NOW_S)
    sent = [
        label("asked", True, SURVEY),
        label("asked", False, SURVEY, NOW_S - 1),
        label("other", True, SURVEY),
        label("other", True, TICKET, NOW_S + 10**6),
    ]
    first, stale, unasked, early = labels.record(sent, NOW_S)
    assert (first.applied, stale.applied) == (True, False)
    assert (unasked.reason, early.reason) == ("NOT_ASKED", "BAD_TIME")
    assert stored_labels(store, NOW_S)[0] == sent[:1]
    assert stored_labels(store, NOW_S + 366 * 86_400) == ([], [])


def test_the_most_trusted_source_wins_however_old():
    found = [label("a", True, SURVEY, 9), label("a", False, REVIEW, 1), label("a", True, TICKET, 5)]
    assert most_trusted(found) == [found[1]]


def test_answers_stand_for_those_who_were_not_asked_or_did_not_reply():
    invitations = [Invitation(f"alerted {i}", ("deviation",), 0.5) for i in range(5)]
    invitations += [Invitation(f"quiet {i}", (), 0.02) for i in range(10)]
    found = [label(f"quiet {i}", False, SURVEY) for i in range(3)]
    found += [label(f"alerted {i}", True, SURVEY) for i in range(3)]
    found.append(label("alerted 0", True, TICKET))
    weights = {each.trip_id: each.weight for each in weighted(found, invitations)}
    # 3 of 10 quiet ones replied. The ticket speaks for itself, and 2 of the other 4 replied.
    assert weights == pytest.approx(
        {f"quiet {i}": 1 / (0.02 * 0.3) for i in range(3)}
        | {"alerted 0": 1, "alerted 1": 4, "alerted 2": 4}
    )


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet"])
def test_labels_survive_a_file(tmp_path, name):
    labels = [Label("007", "detour", False, SURVEY, NOW_S, 12.5), label("1e3", True, TICKET, 0)]
    write_labels(tmp_path / name, labels)
    assert read_labels(tmp_path / name, ReadOptions("UTC")) == (labels, [])


def test_tickets_need_only_a_trip_and_a_category(tmp_path):
    file = tmp_path / "tickets.csv"
    file.write_text("Order ID;Category\n1;Off-platform deal\n2;He was rude to me\n")
    labels, notes = read_labels(file, ReadOptions("UTC"))
    assert labels == [Label("1", "off_platform_deal", True, TICKET)]
    assert "row 3: outcome: is none of" in notes[1]
    assert "rude" not in notes[1]


def test_records_of_the_first_format_open(store):
    records = json.loads((FORMAT_1 / "records.json").read_text())
    forever_s = NOW_S + 1
    store.write(
        [Record(k, "x", 1, bytes.fromhex(v), forever_s, 0) for k, v in records.items()], NOW_S
    )
    assert stored_labels(store, NOW_S) == (
        [Label("t", "deviation", True, SURVEY, NOW_S)],
        [Invitation("t", ("deviation",), 0.5)],
    )
    profiles = UserRiskProfiles(RiskSettings(), store, NOW_S)
    assert profiles.history(Party.RIDER, "r", None) == History(6, 5, 4, 3, 2, 1)


def test_two_processes_share_invitations_and_histories(tmp_path):
    bad, good = History(20, complaints=6), History(20)
    with (
        closing(SqliteStore(tmp_path, is_shared=True)) as one,
        closing(SqliteStore(tmp_path, is_shared=True)) as other,
    ):
        Labels(LabelSettings(ask_alerted=1), one).consider_survey("t", ["deviation"], NOW_S)
        assert Labels(LabelSettings(), other).record([label("t", True, SURVEY)], NOW_S)[0].applied

        first, second = (UserRiskProfiles(RiskSettings(), each, NOW_S) for each in (one, other))
        for writer, history, time_s, expected in (
            (first, bad, NOW_S, bad),
            (second, good, NOW_S - 1, bad),
            (second, good, NOW_S + 1, good),
        ):
            writer.record([UserHistory("r", Party.RIDER, history, time_s)], NOW_S)
            for reader in (first, second):
                reader.catch_up(NOW_S)
                assert reader.history(Party.RIDER, "r", None) == expected
                assert reader.count(Party.RIDER) == (expected == bad)
