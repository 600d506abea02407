"""The coupon dictionary that the server answers from."""
