"""The coupon campaigns that a server answers from, with their grants and budgets."""
