import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.reading import TrialColumns, read_data
from tests.incentives.uplift.simulated_trials import campaign, records, write

TRIAL = campaign(600)
ROLES = {
    "treatment": "coupon",
    "control": "none",
    "outcome": "ordered",
    "features": ["loyalty", "thrift", "city"],
}


@pytest.fixture
def read(tmp_path):
    def read(change=lambda row: {}, later=None, **roles):
        rows = [row | change(row) for row in records(TRIAL)]
        return read_data(write(tmp_path / "sent.csv", rows), TrialColumns(**ROLES | roles), later)

    return read


def test_a_file_gives_back_its_trial(read):
    trial = read(redeemed="used").whole
    assert trial.arm_names == ("none", "big", "small")
    assert trial.arms.tolist() == [(0, 2, 1)[arm] for arm in TRIAL.arms]
    assert trial.redeemed.tolist() == (TRIAL.outcomes * (TRIAL.arms > 0)).tolist()
    assert not trial.is_money
    np.testing.assert_allclose(trial.features, TRIAL.features, atol=1e-4)


def test_spellings_of_arms_and_outcomes_do_not_matter(read):
    def retyped(row):
        coupon = row["coupon"].upper() if row["user_id"].endswith("7") else row["coupon"]
        return {"coupon": coupon, "ordered": "Yes" if row["ordered"] == "1" else "no"}

    clean, typed = read().whole, read(retyped, control="NONE").whole
    assert typed.arm_names == clean.arm_names
    assert (typed.arms == clean.arms).all()
    assert (typed.outcomes == clean.outcomes).all()


@pytest.mark.parametrize(
    ("cells", "control", "names"),
    [
        (("0.0", "5.0", "10.0"), "0", ("0.0", "5.0", "10.0")),
        (("", "007", "7"), "", ("", "007", "7")),
    ],
)
def test_arms_are_spelt_as_in_the_file(read, cells, control, names):
    renamed = dict(zip(TRIAL.arm_names, cells, strict=True))
    data = read(lambda row: {"coupon": renamed[row["coupon"]]}, control=control)
    assert (data.whole.arm_names, len(data.whole)) == (names, 600)


def test_bad_rows_are_set_aside_and_named(read):
    faults = {"00001": {"coupon": "smal"}, "00002": {"ordered": "?"}, "00003": {"ordered": ""}}
    data = read(lambda row: faults.get(row["user_id"], {}))
    assert len(data.whole) == 597
    assert "row 3: coupon: 'smal' has too few rows to be an arm" in "\n".join(data.notes)


def test_an_empty_feature_is_named(read):
    assert "city has no values in sent.csv." in read(lambda row: {"city": ""}).notes


def test_the_later_period_is_whole_days_at_the_end(read):
    data = read(time="sent")  # Twenty rows a day.
    assert (len(data.whole), len(data.earlier)) == (600, 480)
    assert (data.later.outcomes == TRIAL.outcomes[480:]).all()


def test_a_later_file_takes_the_codes_of_the_first(read, tmp_path):
    rows = [row for row in records(TRIAL) if row["city"] == "Xian"] * 2
    assert set(read(later=write(tmp_path / "later.csv", rows)).later.features[:, 2]) == {2}


@pytest.mark.parametrize(
    ("change", "roles", "complaint"),
    [
        (lambda row: {}, {"control": "holdout"}, "no control rows: none has 'holdout'.*'none'"),
        (lambda row: {"coupon": "none"}, {}, "only one arm"),
        (lambda row: {"ordered": "0"}, {}, "the outcome ordered never occurs"),
        (lambda row: {"ordered": "1"}, {}, "ordered is 1 in every row"),
        (lambda row: {"ordered": int(row["user_id"] < "00003")}, {}, "3 rows where ordered is not"),
        (lambda row: {"ordered": row["ordered"].strip("0")}, {}, "blanks in ordered, and no 0"),
        (lambda row: {"ordered": "$5"}, {}, r"(?s)no usable rows.*'\$5' is not a number"),
        (lambda row: {"used": "no"}, {"redeemed": "used"}, "no treated row with a yes in used"),
        (lambda row: {}, {"redeemed": "sent"}, "sent must be a yes or no, not '2027-03-01'"),
        (lambda row: {}, {"features": []}, "never guessed.*user_id, loyalty, thrift, city, used"),
        (lambda row: {}, {"features": ["age"]}, "no column age. Its other columns are: user_id"),
        (lambda row: {}, {"features": ["thrift", "Ordered"]}, "ordered is named twice"),
        (lambda row: {}, {"categorical": ["age"]}, "age is not among --features"),
        (lambda row: {"city": f"u{row['user_id']}"}, {}, "city has 600 different words"),
        (lambda row: {"sent": "2027-03-01"}, {"time": "sent"}, "earlier period by sent, has 0"),
    ],
)
def test_what_cannot_be_learnt_from_is_named(read, change, roles, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        read(change, **roles)
