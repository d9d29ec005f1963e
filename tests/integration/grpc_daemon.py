"""A real gRPC server with the stock health service: python grpc_daemon.py DIRECTORY.

It serves on 127.0.0.1:7000, with TLS on :7001, and on DIRECTORY/grpc.sock. Port 7002 has no health service.
The service `switch` has the status that DIRECTORY/status names, and `private` wants DIRECTORY/expected.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

DIRECTORY = Path(sys.argv[1])


class Health(health.HealthServicer):
    def Check(self, request, context):  # noqa: N802
        sent = dict(context.invocation_metadata()).get("authorization")
        if request.service == "private" and sent != f"Bearer {(DIRECTORY / 'expected').read_text()}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"refused {sent}")
        self.set(
            "switch", health_pb2.HealthCheckResponse.ServingStatus.Value((DIRECTORY / "status").read_text())
        )
        return super().Check(request, context)


def main():
    server, bare, service = grpc.server(ThreadPoolExecutor(4)), grpc.server(ThreadPoolExecutor(1)), Health()
    for name in ("private", "x" * 300):
        service.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(service, server)
    pair = tuple((DIRECTORY / name).read_bytes() for name in ("server.key", "server.crt"))
    server.add_insecure_port("127.0.0.1:7000")
    server.add_secure_port("127.0.0.1:7001", grpc.ssl_server_credentials([pair]))
    server.add_insecure_port("unix:grpc.sock")
    bare.add_insecure_port("127.0.0.1:7002")
    bare.start()
    server.start()
    server.wait_for_termination()


main()
