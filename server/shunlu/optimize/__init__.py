"""Solvers that know no domain."""
