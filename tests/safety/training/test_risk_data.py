import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from shunlu.errors import InvalidInput
from shunlu.learning.ranking_metrics import weighted_auc
from shunlu.safety.conversation import Party
from shunlu.safety.risk.booking import History
from shunlu.safety.training.conversations import Conversations
from shunlu.safety.training.risk_data import read_risk_data
from shunlu.safety.training.tables import SideFiles
from shunlu.tables import ReadOptions

UTC = ReadOptions("UTC")


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def test_a_booking_knows_only_what_was_over_and_said_by_then(tmp_path):
    bookings = """trip_id,user_id,booked_time,pickup_time,cancelled
        d,ann,2026-01-09 08:00,2026-01-09 09:00,0
        a,ann,2026-01-01 08:00,2026-01-08 09:00,1
        b,ann,2026-01-02 08:00,2026-01-02 09:00,1
        c,ann,2026-01-04 08:00,2026-01-04 09:00,0
        e,,2026-01-10 08:00,2026-01-10 09:00,0
        Total,,,,"""
    chat = "trip_id,time,sender,text\na,2026-01-01 07:59,rider,hi\na,2026-01-01 08:01,rider,cancel"
    side = SideFiles(chat=written(tmp_path, "c.csv", chat))
    data = read_risk_data(written(tmp_path, "b.csv", bookings), side, UTC, 0.25)
    assert "Set aside 1 of 6 rows of b.csv:" in data.notes
    # The ride of a is less than a day old when d is booked.
    riders = [History(), History(), History(1, 1), History(2, 1), None]
    assert [each.rider for each in data.table.bookings] == riders
    assert data.histories[Party.RIDER] == {"ann": History(4, 2)}
    assert [len(each.conversation.messages) for each in data.table.bookings] == [1, 0, 0, 0, 0]


def test_ids_times_and_free_text_are_left_out_and_rare_words_forgotten(tmp_path):
    rows = (
        f"{i * 7 % 40},{i % 3},{'van' if i % 8 else f'x{i}'},note {i},1/13/26 8:{i:02},{i % 2}"
        for i in range(40)
    )
    file = written(tmp_path, "b.csv", "\n".join(["row,seats,car,note,ended,cancelled", *rows]))
    schema = read_risk_data(file, SideFiles(), UTC, 0.25).schema
    assert (schema.names, schema.codes) == (("seats", "car"), {"car": {"van": 0}})


@pytest.mark.parametrize(
    "text",
    [
        "trip_id,time,sender,text\n1,2026-01-01 08:00,rider,hi\n1,secret,rider,hi\n"
        "1,2026-01-01 08:00,secret,hi\n1,2026-01-01 08:00,rider,hi,secret",
        "1,2026-01-01 08:00,rider,secret",
        "trip_id,time,sender,text\n1,secret,rider,hi",
    ],
)
def test_no_complaint_about_a_chat_file_quotes_it(tmp_path, text):
    try:
        said = " ".join(
            Conversations(SideFiles(chat=written(tmp_path, "chat.csv", text)), UTC).notes
        )
    except InvalidInput as error:
        said = str(error)
    assert "chat.csv" in said
    assert "secret" not in said.replace(str(tmp_path), "")


def test_auc_with_ties_and_weights_is_scikit_learns():
    random = np.random.default_rng(0)
    scores, weights = random.integers(9, size=200), random.random(200)
    happened = random.random(200) < scores / 10
    expected = roc_auc_score(happened, scores, sample_weight=weights)
    assert weighted_auc(scores, happened)(weights) == pytest.approx(expected)
