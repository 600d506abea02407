"""Plays orders and trips through time on the real engine, to compare ways of dispatching them.

Start at dispatch.py. car.py drives the plans, and figures.py and report.py say what came of it.
"""
