"""From what each coupon would do for each user, to who gets which."""
