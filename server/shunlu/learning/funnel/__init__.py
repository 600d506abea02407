"""Conversion over the entire space: every step of a funnel, as a probability for each impression.

funnel = SHOPPING.keeping({"click", "deciding", "buy"})  # The steps that a log has: ESM².
labels = funnel.label({"click": clicked, "deciding": carted | wished, "buy": bought})
head = FunnelHead(funnel, width, funnel.edge_rates(labels.values))  # In deep/funnel.py.
head.loss(shared, torch.from_numpy(labels.values))
"""

from shunlu.learning.funnel.steps import MATCHING, SHOPPING, Edge, Funnel, StepLabels

__all__ = ["MATCHING", "SHOPPING", "Edge", "Funnel", "StepLabels"]
