"""EtaService, over gRPC and over HTTP."""
