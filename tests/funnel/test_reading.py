import pytest

from shunlu.errors import InvalidInput
from shunlu.funnel.reading import FunnelColumns, read_impressions

HEADER = "page,day,item,price,click,cart,wish,outcome"
PAGE = ("a,10,0,,,none", "b,20,1,2,no,none", "c,30,yes,0,TRUE,Booked", "d,40,0,0,0,booked")
ROWS = [f"p{day},2024-01-{day:02},{row}" for day in range(1, 6) for row in PAGE]
ACTIONS = {"click": ["click"], "deciding": ["cart", "wish"], "buy": ["outcome=booked"]}
STEPS = [[0, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1]]


@pytest.fixture
def read(tmp_path):
    def read(rows, header=HEADER, **changes):
        (tmp_path / "shown.csv").write_text("\n".join([header, *rows]))
        roles = {"actions": ACTIONS, "features": ["price"], "group": "page", "time": "day"}
        return read_impressions(tmp_path / "shown.csv", FunnelColumns(**roles | changes))

    return read


def test_flags_counts_and_values_make_steps(read):
    data = read(ROWS)
    assert (data.funnel.name, data.split.test.steps.tolist()) == ("ESM²", STEPS)
    assert "no click: 5. They count as having it" in " ".join(data.notes)
    assert "With no micro actions" in " ".join(data.notes)


def test_the_latest_page_is_tested_wherever_its_rows_are(read):
    latest = [row.replace("p5,2024-01-05,a,10", "p5,2024-01-05,a,99") for row in ROWS[16:]]
    data = read([latest[0], *ROWS[:4], *latest[1:], *ROWS[4:16]])
    assert data.split.test.features[:, 0].tolist() == [99, 20, 30, 40]
    assert "Rows earlier than the one above: 2." in " ".join(data.notes)


def test_a_log_of_actions_is_merged_by_item(read):
    page = ("a,1,show", "b,2,show", "c,3,show", "b,7,click", "c,8,buy", "b,9,buy", "b,9,buy")
    data = read(
        [f"{day},{row}" for day in range(5) for row in page],
        "page,item,price,action",
        actions={"click": ["action=click"], "buy": ["action=buy"]},
        item="item",
        time=None,
    )
    assert data.split.test.features[:, 0].tolist() == [1, 2, 3]
    assert data.split.test.steps.tolist() == [[0, 0], [1, 1], [1, 1]]
    assert "repeat an item in a group: 20." in " ".join(data.notes)


def test_a_bad_row_is_set_aside_with_its_purchase(read):
    data = read([*ROWS, "p5,2024-01-05,a,10,maybe,0,0,booked"], item="item")
    assert data.split.test.steps.tolist() == STEPS
    assert "'maybe' is not yes, no or a count" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        ([row for row in ROWS if ",a," not in row], {}, "Every row .* was clicked"),
        (ROWS[:-1], {}, "have 6, 2 and 1 purchases"),
        ([], {}, "no .*rows"),
        (ROWS, {"features": []}, "--features .* other columns: item,price"),
        (ROWS, {"features": ["price", "Cart"]}, "cart is an outcome"),
        (ROWS, {"features": ["cost"]}, "no column cost"),
        (ROWS, {"categorical": ["item"]}, "item is not among --features"),
        (ROWS, {"item": "item", "group": None}, "needs --group"),
        (ROWS, {"actions": {"buy": ["cart"]}}, "must each name a column"),
        (ROWS, {"actions": ACTIONS | {"buy": ["outcome"]}}, "write outcome=VALUE"),
        (ROWS, {"actions": ACTIONS | {"buy": ["outcome=paid"]}}, "holds 'Booked', 'booked'"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused_with_its_cause(read, rows, changes, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(rows, **changes)
