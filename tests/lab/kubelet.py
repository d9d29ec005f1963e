"""Stands in for a light node's kubelet, behind the real API server: port-forwards and logs, and no more.

pod = lab.give_pod(agent)       # now `netready status node/NAME` reaches that agent
"""

import asyncio
import socket
import ssl
import threading

from aiohttp import web

from lab.accounts import NAMESPACE
from lab.agent import PORT
from lab.api import STRATEGIC_PATCH

AGENT_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "agent"}
_PORT = 10250


class Kubelet:
    """`logs` maps a pod's name to a function that gives its log. `forwards` counts the port-forwards."""

    def __init__(self, control_plane, node):
        self.logs = {}
        self.previous_logs = {}
        self.forwards = 0
        self._api = control_plane.api
        self._node = node
        self._pods = []
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(control_plane.ca_file, control_plane.key_file)
        version = node.families[0]
        listener = node.namespace.socket(version, socket.SOCK_STREAM)
        listener.bind(("0.0.0.0" if version == 4 else "::", _PORT))
        listener.listen()
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        # A thread starts in the network namespace of the thread that starts it.
        self._thread = threading.Thread(target=self._run, args=[listener], daemon=True)
        node.namespace.call(self._thread.start)
        endpoint = {"daemonEndpoints": {"kubeletEndpoint": {"Port": _PORT}}}
        # The API server would try the host name first, which nothing here resolves.
        addresses = [{"type": "Hostname", "$patch": "delete"}]
        self._api.patch(
            f"{node.object.path}/status", {"status": endpoint | {"addresses": addresses}}, STRATEGIC_PATCH
        )

    def add_pod(self, name, namespace=NAMESPACE, labels=AGENT_LABELS, status=None, **container):
        """A Pod object on this node that says it is running."""
        container = {"name": "agent", "image": "netready", **container}
        container.setdefault("ports", [{"name": "status", "containerPort": PORT}])
        spec = {"nodeName": self._node.name, "containers": [container], "terminationGracePeriodSeconds": 0}
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        if not self._api.items(f"{accounts}?fieldSelector=metadata.name=default"):
            self._api.create(accounts, {"metadata": {"name": "default"}})
        pods = f"/api/v1/namespaces/{namespace}/pods"
        self._api.create(pods, {"metadata": {"name": name, "labels": labels}, "spec": spec})
        self._pods.append(f"{pods}/{name}")
        return self._api.patch(f"{pods}/{name}/status", {"status": {"phase": "Running", **(status or {})}})

    def stop(self):
        """As if the kubelet had died. Its Pod objects stay."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def close(self):
        self.stop()
        for pod in self._pods:
            self._api.delete(pod)

    def _run(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener):
        app = web.Application()
        app.router.add_get("/portForward/{namespace}/{pod}", self._forward)
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._log)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=self._tls).start()
        await self._closing.wait()
        await runner.cleanup()

    async def _log(self, request):
        logs = self.previous_logs if request.query.get("previous") == "true" else self.logs
        if request.match_info["pod"] not in logs:
            return web.Response(status=400, text="the container has no such log")
        lines = logs[request.match_info["pod"]]().splitlines(keepends=True)
        return web.Response(text="".join(lines[-int(request.query.get("tailLines", 0)) :]))

    async def _forward(self, request):
        self.forwards += 1
        port = int(request.query["port"])
        websocket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], compress=False)
        await websocket.prepare(request)
        for channel in (b"\0", b"\1"):
            await websocket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        except ConnectionRefusedError:
            await websocket.send_bytes(b"\1error forwarding port %d: connect: connection refused" % port)
            return websocket

        async def answers():
            while data := await reader.read(32 * 1024):
                await websocket.send_bytes(b"\0" + data)
            await websocket.close()

        answering = asyncio.create_task(answers())
        try:
            async for message in websocket:
                writer.write(message.data[1:])
        finally:
            writer.close()
            answering.cancel()
            await asyncio.gather(answering, return_exceptions=True)
        return websocket
