import socket

import pytest

from netready.proof.pod import protocol
from netready.proof.pod.protocol import Orders


def ask_one_who_says(answer):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname(), 5) as ours,
        server.accept()[0] as theirs,
    ):
        theirs.sendall(answer)
        theirs.shutdown(socket.SHUT_WR)
        return protocol.ask(ours, "POST", "/canary", "uid", b"{}")


def test_orders_follow_the_headers():
    answer = b'HTTP/1.1 200 OK\r\nServer: any\r\n\r\n{\r\n\r\n"hosts_api_server": true}'
    assert ask_one_who_says(answer) == Orders(hosts_api_server=True)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"", "closed without an answer"),
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 403 Forbidden\r\n\r\n{}", "status 403"),
        (b"HTTP/1.1 200 OK\r\nServer: any\r\n", "truncated"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"targets": [', "truncated"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"targets": 1}', "Expected `array`"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"api_servers": [["\xff", 1]]}', "(?i)utf-8"),
    ],
)
def test_anything_else_is_an_os_error(answer, complaint):
    with pytest.raises(OSError, match=complaint):
        ask_one_who_says(answer)
