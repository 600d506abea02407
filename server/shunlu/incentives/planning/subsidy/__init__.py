"""From past queries and a model of elasticity to a subsidy dictionary, and its backtest."""
