"""Allocation of coupons to users, from each option's gain and cost."""
