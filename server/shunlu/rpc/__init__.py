"""The gRPC layer parses a request, calls one domain function, and formats the reply."""
