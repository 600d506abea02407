"""The baseline is a threaded grpcio server that does nothing. It prints its port."""

from concurrent.futures import ThreadPoolExecutor

import grpc

if __name__ == "__main__":
    empty = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    handler = grpc.method_handlers_generic_handler("Bare", {"Empty": empty})
    server = grpc.server(ThreadPoolExecutor(4), handlers=[handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
