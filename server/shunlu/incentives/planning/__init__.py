"""Offline plans that spend a budget: coupons, campaigns and subsidies."""
