"""Clients of a running server: the command line's, the demo's and the load test's."""
