"""Fits each model that a funnel allows, and exports one. This module imports torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import nn

from shunlu.funnel.kinds import CLICKS_ONLY, kinds_of
from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.training import predict
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.examples import Examples
from shunlu.learning.funnel.network import ClicksOnly, FunnelNetwork, Rows, fit_funnel
from shunlu.learning.funnel.steps import Funnel
from shunlu.learning.graph import chain
from shunlu.learning.parity import awkward_rows, check_parity


@dataclass(frozen=True)
class Candidate:
    steps: tuple[str, ...]
    encoder: Encoder
    network: nn.Module

    def chances(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        return predict(self.network, self.encoder.encode(features))

    def export(self, sample: Examples) -> bytes:
        """A graph from raw "features" to "chances", checked against the network."""
        rows = awkward_rows(sample.features, sample.categorical_columns)
        network = export_network(self.network, self.encoder.encode(rows)._asdict(), ["chances"])
        model = chain(export_encoder(self.encoder), network)
        check_parity(model, {"features": rows}, {"chances": self.chances(rows)}, "torch")
        return model.SerializeToString()


def fit_candidate(
    kind: str, funnel: Funnel, fitting: Examples, tuning: Examples, seed: int
) -> Candidate:
    """The examples have all of the funnel's steps, and the kind uses those that it knows."""
    encoder = fit_encoder(fitting.features, fitting.categorical_columns)

    def fit(shape: Funnel, *parts: Examples) -> FunnelNetwork:
        columns = [funnel.steps.index(step) for step in shape.steps]
        fitting_rows, tuning_rows = (
            Rows(*encoder.encode(p.features), p.took(columns), np.zeros((len(p), 1), np.float32))
            for p in parts
        )
        return fit_funnel(shape, encoder, fitting_rows, tuning_rows, seed).network

    shape = kinds_of(funnel)[kind]
    if kind != CLICKS_ONLY:
        return Candidate(shape.steps, encoder, fit(shape, fitting, tuning))
    click, buy = (Funnel((step,)) for step in shape.steps)
    clicked = (part[part.took(0)] for part in (fitting, tuning))
    pair = ClicksOnly(fit(click, fitting, tuning), fit(buy, *clicked))
    return Candidate(shape.steps, encoder, pair.eval())
