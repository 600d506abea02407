"""Finds the orders that suit a driver's trip, and the trips that suit a rider's order."""
