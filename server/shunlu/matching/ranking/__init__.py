"""Ranks the feasible matches in four stages: recall, coarse rank, fine rank and re-rank."""
