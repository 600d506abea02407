"""Assigns many orders to many trips at once.

Start at solver.py, which proposes riders for each trip. recheck.py turns a proposal into a plan,
and stored.py does both over the store. The search itself is in cpp/assign/.
"""
