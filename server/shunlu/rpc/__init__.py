"""The gRPC way in: parse, call one domain function, format."""
