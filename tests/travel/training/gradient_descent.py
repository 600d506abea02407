"""A bare training loop, for tests that give a network synthetic rows."""

import torch


def fit(network, loss, steps):
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    network.eval()
