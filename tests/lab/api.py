"""A small synchronous client for the Kubernetes API."""

import contextlib
import http.client
import json
import socket
import ssl
import threading

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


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
        with contextlib.closing(self._send(method, path, body, content_type)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400:
            raise ApiError(response.status, text)
        return json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    @contextlib.contextmanager
    def watch(self, path):
        """Yield a list that grows with every event of a collection, starting with what is there now."""
        listing = self.get(path)
        events = [{"type": "ADDED", "object": item} for item in listing["items"]]
        version = listing["metadata"]["resourceVersion"]
        connection = self._send(
            "GET", f"{path}{'&' if '?' in path else '?'}watch=1&resourceVersion={version}"
        )
        stream = connection.sock
        response = connection.getresponse()
        stream.settimeout(None)

        def collect():
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                for line in response:
                    events.append(json.loads(line))

        collector = threading.Thread(target=collect, daemon=True)
        collector.start()
        try:
            yield events
        finally:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            collector.join()
            connection.close()

    def _send(self, method, path, body=None, content_type="application/json"):
        connection = http.client.HTTPSConnection(*self._address, context=self._tls, timeout=60)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection
