"""Elasticity from two files: a large log of a biased policy, and a small randomised trial."""
