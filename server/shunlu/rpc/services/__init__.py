"""Each gRPC service, with the converters of its messages."""
