"""Fits each model that a funnel allows. This module imports torch."""

import numpy as np
from torch import nn

from shunlu.funnel.kinds import CLICKS_ONLY, kinds_of
from shunlu.learning.deep.tabular import tabular_net
from shunlu.learning.encoder import fit_encoder
from shunlu.learning.examples import Examples
from shunlu.learning.funnel.network import ClicksOnly, FunnelNetwork, FunnelRows, fit_funnel
from shunlu.learning.funnel.steps import Funnel
from shunlu.learning.model import TabularModel


def fit_candidate(
    kind: str, funnel: Funnel, train: Examples, validation: Examples, seed: int
) -> TabularModel:
    """The examples have all of the funnel's steps, and the kind uses those that it knows."""
    encoder = fit_encoder(train.features, train.categorical_columns)

    def fit(shape: Funnel, *parts: Examples) -> FunnelNetwork:
        columns = [funnel.steps.index(step) for step in shape.steps]
        train_rows, validation_rows = (
            FunnelRows(
                *encoder.encode(p.features), p.took(columns), np.zeros((len(p), 1), np.float32)
            )
            for p in parts
        )
        return fit_funnel(shape, encoder, train_rows, validation_rows, seed).network

    shape = kinds_of(funnel)[kind]
    network: nn.Module
    if kind == CLICKS_ONLY:
        click, buy = (Funnel((step,)) for step in shape.steps)
        clicked = (part[part.took(0)] for part in (train, validation))
        network = ClicksOnly(fit(click, train, validation), fit(buy, *clicked))
    else:
        network = fit(shape, train, validation)
    return tabular_net(encoder, network, train.features, "chances", {"steps": shape.steps})
