import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift_model import ROWS_PER_BATCH, UpliftModel

# A `tree` fitted to `campaign(6_000)`, in which every treated order redeemed its coupon.
SAMPLE = Path(__file__).parent / "uplift/format_1"


def test_a_model_of_the_first_format_opens():
    model = UpliftModel.open(SAMPLE)
    assert (model.control, model.arms, model.outcome) == ("none", ("small", "big"), "ordered")
    # A thrifty user in Oslo, of middling loyalty.
    baseline, uplift, redemption = model.predict(np.float32([[0.5, 0.9, 0]]))
    assert baseline[0] == pytest.approx(0.3, abs=0.05)
    assert uplift[0] == pytest.approx([0.4, -0.05], abs=0.1)
    assert redemption[0] == pytest.approx([0.7, 0.25], abs=0.1)


@pytest.mark.parametrize("rows", [0, ROWS_PER_BATCH + 1])
def test_any_number_of_rows_is_scored(rows):
    model, user = UpliftModel.open(SAMPLE), np.float32([[np.nan, 3e38, 99]])
    expected = np.repeat(model.predict(user).uplift, rows, axis=0)
    np.testing.assert_allclose(model.predict(np.repeat(user, rows, axis=0)).uplift, expected)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"layout_version": 2}, "needs a newer shunlu"),
        ({"arms": ["small"]}, "other than a finite uplift"),
        ({"control": None}, "cannot be read.*control"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(tmp_path, change, complaint):
    file = shutil.copytree(SAMPLE, tmp_path / "model") / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["parameters"] |= change
    file.write_text(json.dumps(manifest))
    with pytest.raises(InvalidInput, match=complaint):
        UpliftModel.open(file.parent)
