"""The manual's commands."""

import shlex
from contextlib import chdir
from pathlib import Path

import pandas as pd

from tests.cli.run import shunlu
from tests.incentives.uplift.dose.dose_trials import trial, users

PAGE = (Path(__file__).parents[4] / "docs" / "dose.md").read_text("utf-8")
SCRIPT = PAGE.split("```sh\n")[1].split("```")[0].replace("\\\n", "")


def test_the_manual_goes_from_a_trial_to_a_plan(tmp_path):
    with chdir(tmp_path):
        trial(1_500).assign(region=["north", "south"] * 750).to_csv("trial.csv", index=False)
        users(1_000).to_csv("users.csv", index=False)
        for line in SCRIPT.splitlines():
            assert not shunlu(*shlex.split(line)[1:]).error
        scored = pd.read_csv("scored.csv")
        assert (scored["uplift_3.75"] > scored["uplift_2"]).all()
        assert set(pd.read_csv("plan.csv").coupon) == {"small", "big"}
