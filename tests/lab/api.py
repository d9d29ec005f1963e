"""A small synchronous client for the Kubernetes API."""

import contextlib
import http.client
import json
import select
import socket
import ssl
import threading
import time
from collections import deque

from lab.waiting import wait_for

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# The API server closes an idle connection after 90 s, and a request must not cross with that.
_LONGEST_IDLE = 30


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


class Api:
    """Takes URL paths, and returns decoded JSON. Safe to share between threads."""

    def __init__(self, host, port, ca_file, token):
        self._address = (str(host), port)
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._token = token
        # Tests poll, and a TLS handshake costs both ends more than most requests do.
        self._idle = deque()

    def get(self, path):
        return self.request("GET", path)

    def items(self, path):
        return self.get(path)["items"]

    def create(self, path, body):
        return self.request("POST", path, body)

    def patch(self, path, body, content_type=MERGE_PATCH):
        return self.request("PATCH", path, body, content_type)

    def delete(self, path):
        """Delete an object or a collection, if it exists."""
        try:
            self.request("DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise

    def request(self, method, path, body=None, content_type="application/json"):
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(contextlib.closing(self._connection()))
            response = self._send(connection, method, path, body, content_type)
            text = response.read().decode()
            on_failure.pop_all()
        if connection.sock:
            self._idle.append((connection, time.monotonic()))
        if response.status >= 400:
            raise ApiError(response.status, text)
        return json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    @contextlib.contextmanager
    def watch(self, path):
        """Yield a list that grows with every event of a collection, starting with what is there now.

        A watch lags behind a read. So the block ends only when the list has every object's latest version.
        """
        listing = self.get(path)
        events = [{"type": "ADDED", "object": item} for item in listing["items"]]
        version = listing["metadata"]["resourceVersion"]
        connection = self._connection()
        query = f"{'&' if '?' in path else '?'}watch=1&resourceVersion={version}"
        response = self._send(connection, "GET", path + query)
        stream = connection.sock
        stream.settimeout(None)

        def collect():
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                for line in response:
                    events.append(json.loads(line))

        collector = threading.Thread(target=collect, daemon=True)
        collector.start()
        try:
            yield events
            if collector.is_alive():
                latest = _newest_version(self.items(path))

                def has_caught_up():
                    return _newest_version(event["object"] for event in events) >= latest

                wait_for(lambda: has_caught_up() or not collector.is_alive(), "the last events")
        finally:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            collector.join()
            connection.close()

    def _connection(self):
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _LONGEST_IDLE and not _has_ended(connection):
                    return connection
                connection.close()
        return http.client.HTTPSConnection(*self._address, context=self._tls, timeout=60)

    def _send(self, connection, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()


def _newest_version(objects):
    return max((int(one["metadata"].get("resourceVersion", 0)) for one in objects), default=0)


def _has_ended(connection):
    """As when the server was killed. Nothing else makes an idle connection readable."""
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))
