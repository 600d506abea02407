"""Simulated trials of doses whose true curves are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from shunlu import api

LEVELS = np.arange(28) / 2


def users(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 2)).round(3)
    return pd.DataFrame({"user_id": np.arange(count), "loyalty": x[:, 0], "thrift": x[:, 1]})


def orders(table, doses):
    """Any coupon adds 0.5 to the log odds, and only the thrifty care how large it is."""
    rise = 0.5 * (doses > 0) + 3 * expit(2 * table.thrift) * np.sqrt(doses / 13.5)
    return expit(-1.5 + 0.5 * table.loyalty + rise).to_numpy()


def trial(count, truth=orders, seed=1):
    table, random = users(count, seed), np.random.default_rng([seed, 1])
    table["amount"] = random.choice(LEVELS, count) * (random.random(count) > 0.2)
    return table.assign(ordered=1 * (random.random(count) < truth(table, table.amount)))


def train(table, **settings):
    roles = {"dose": "amount", "outcome": "ordered", "features": ["loyalty", "thrift"]}
    return api.train_uplift(table, **roles | settings, quiet=True)


def uplifts(model, table, doses):
    scored = api.score_uplift(table, model, doses=doses, quiet=True).table
    return scored.filter(like="uplift_").to_numpy(float)
