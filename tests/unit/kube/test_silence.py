"""A server need not send bookmarks. This one, on a socket file, sends no watch anything at all."""

import asyncio
import ssl

import aiohttp
import pytest
from aiohttp import web

from netready.kube import client
from netready.kube.client import NODES, Api
from netready.kube.credentials import Credentials
from netready.kube.follow import Follower
from netready.kube.watch import NodeWatch
from netready.policy.trials.objects import Object


class Anonymous(Credentials):
    server, tls = "http://first", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def authorization(self):
        return None


@pytest.mark.parametrize("sends_headers", [True, False])
def test_silence_is_no_failure_and_hides_no_change(tmp_path, monkeypatch, caplog, sends_headers):
    monkeypatch.setattr(client, "_LONGEST_SILENCE", 0.02)
    path = str(tmp_path / "s")
    monkeypatch.setattr(aiohttp, "TCPConnector", lambda **_: aiohttp.UnixConnector(path))
    versions = iter(map(str, range(1, 10**6)))

    async def nodes(request):
        if "watch" in request.query:
            if sends_headers:
                await web.StreamResponse().prepare(request)
            await asyncio.Event().wait()
        version = next(versions)
        node = {"metadata": {"name": "n1", "uid": "u", "resourceVersion": version}, "spec": {}}
        return web.json_response({"metadata": {"resourceVersion": version}, "items": [node]})

    async def follow():
        app = web.Application()
        app.router.add_get(NODES, nodes)
        runner = web.AppRunner(app, handler_cancellation=True)
        await runner.setup()
        await web.UnixSite(runner, path).start()
        async with Api(Anonymous()) as api, asyncio.TaskGroup() as group:
            api.learned = ["http://second"]
            copies, currency = asyncio.Queue(), asyncio.Queue()
            watch = NodeWatch(api, "n1", lambda: copies.put_nowait(watch.node))
            follower = Follower(api, NODES, {}, Object, lambda: currency.put_nowait(follower.current))
            tasks = [group.create_task(one.run()) for one in (watch, follower)]
            for _ in range(3):
                assert await copies.get()
                assert await currency.get()
            assert (watch.error, api.errors, api.server) == ("", {}, "http://first")
            for task in tasks:
                task.cancel()
        await runner.cleanup()

    asyncio.run(follow())
    assert not caplog.records
