import shlex
from pathlib import Path

import numpy as np

from shunlu.simulator.customers import draw_customers, run_trial
from shunlu.tables import write_table
from tests.cli.run import shunlu
from tests.test_docs import examples


def test_the_pages_commands_run_and_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    write_table(Path("trial.csv"), run_trial(draw_customers(4_000, random), random))
    users = draw_customers(4_000, random).columns
    write_table(Path("users.csv"), users)
    write_table(Path("opt_out.csv"), {"user_id": users["user_id"][:10]})
    orders = {"user_id": users["user_id"][::3], "order_time": ["2027-03-07"] * 1334}
    write_table(Path("orders.csv"), orders)
    for language, code, shown in examples("docs/coupons.md"):
        if language == "csv":
            Path("options.csv").write_text(code)
        for command in code.replace("\\\n", "").splitlines() * (language == "sh"):
            ran = shunlu(*shlex.split(command)[1:])
            assert (ran.error, ran.out if shown else "") == ("", shown)
    assert Path("models/coupons/1").is_dir()
    assert Path("campaigns/week-9/training.csv").exists()
