"""From all that fits to the list that is shown: recall, coarse rank, fine rank and re-rank."""
