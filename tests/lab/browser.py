"""Headless Chromium on a lab node, driven over its debugging pipe."""

import itertools
import json
import os
import shutil
import socket

from lab import sandbox
from lab.process import Process

_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update "
    "--disable-sync --disable-dev-shm-usage --remote-debugging-pipe"
)


def find():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Browser:
    def __init__(self, node):
        directory = sandbox.scratch()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(120)
        flags = [
            *_QUIET.split(),
            f"--user-data-dir={directory}",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        # It reads on descriptor 3 and writes on 4.
        command = ["bash", "-c", f'exec "$@" 3<&{theirs.fileno()} 4>&3', "-", find(), *flags]
        environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
        with theirs:
            self._process = node.namespace.call(
                lambda: Process(command, directory / "log", pass_fds=[theirs.fileno()], env=environment)
            )
        self._ids, self._unread, self._session = itertools.count(1), b"", {}
        target = self._send("Target.createTarget", url="about:blank")["targetId"]
        self._session = {
            "sessionId": self._send("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        }

    def open(self, url):
        self._send("Page.navigate", url=url)

    def evaluate(self, expression):
        return self._send("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get(
            "value"
        )

    def text(self):
        return self.evaluate("document.body?.innerText") or ""

    def emulate(self, width, height, scheme):
        self._send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self._send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_zone(self, zone):
        self._send("Emulation.setTimezoneOverride", timezoneId=zone)

    def close(self):
        # It ends when its pipe does, and takes its helpers along.
        self._socket.close()
        self._process.stop(15)

    def _send(self, method, **params):
        number = next(self._ids)
        self._socket.sendall(
            json.dumps({"id": number, "method": method, "params": params} | self._session).encode() + b"\0"
        )
        while True:
            while b"\0" not in self._unread:
                if not (part := self._socket.recv(1 << 20)):
                    raise RuntimeError(f"the browser ended:\n{self._process.log()}")
                self._unread += part
            message, _, self._unread = self._unread.partition(b"\0")
            if (reply := json.loads(message)).get("id") == number:
                return reply["result"]
