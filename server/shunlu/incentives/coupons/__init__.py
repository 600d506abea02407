"""One coupon a user, within a budget."""
