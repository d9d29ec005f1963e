"""A server need not send bookmarks. This one, on a socket file, lets each test say what a watch gets."""

import asyncio
import contextlib
import itertools
import ssl
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

from netready.kube import client, pacing
from netready.kube import watch as watching
from netready.kube.client import NODES, Api
from netready.kube.credentials import Credentials
from netready.kube.errors import ApiError
from netready.kube.objects import WatchedObject
from netready.kube.watch import Informer, NodeWatch

SILENCE = 0.02
BOOKMARK = b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "1"}}}\n'
EVENT = b'{"type": "ADDED", "object": {"metadata": {"name": "n", "uid": "u", "resourceVersion": "1"}}}\n'


class Anonymous(Credentials):
    server, tls = "http://first", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def authorization(self):
        return None


@pytest.fixture
def api_with(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_LONGEST_SILENCE", SILENCE)
    path = str(tmp_path / "s")
    monkeypatch.setattr(aiohttp, "TCPConnector", lambda **_: aiohttp.UnixConnector(path))
    versions = map(str, itertools.count(1))

    @contextlib.asynccontextmanager
    async def serve(on_watch, on_list=lambda: None):
        async def nodes(request):
            if "watch" in request.query:
                return await on_watch(request)
            if (answer := on_list()) is not None:
                return answer
            version = next(versions)
            node = {"metadata": {"name": "n1", "uid": "u", "resourceVersion": version}, "spec": {}}
            return web.json_response({"metadata": {"resourceVersion": version}, "items": [node]})

        app = web.Application()
        app.router.add_get(NODES, nodes)
        runner = web.AppRunner(app, handler_cancellation=True)
        await runner.setup()
        await web.UnixSite(runner, path).start()
        async with Api(Anonymous()) as api:
            yield api
        await runner.cleanup()

    return serve


@pytest.mark.parametrize("sends", ["nothing", "headers", "a bookmark"])
def test_silence_is_no_failure_and_hides_no_change(api_with, caplog, sends):
    paced = pacing.INFORMER_WATCH
    if sends == "headers":
        paced = replace(paced, duration=pacing.Between(0, 0))

    async def on_watch(request):
        # The client may have given up already.
        with contextlib.suppress(ConnectionError):
            if sends != "nothing":
                await (response := web.StreamResponse()).prepare(request)
            if sends == "a bookmark":
                await response.write(BOOKMARK)
        await asyncio.Event().wait()

    async def run():
        async with asyncio.timeout(30), api_with(on_watch) as api, asyncio.TaskGroup() as group:
            api.learned = ["http://second"]
            copies, currency = asyncio.Queue(), asyncio.Queue()
            watch = NodeWatch(api, "n1", lambda: copies.put_nowait(watch.node))
            informer = Informer(
                api, NODES, {}, WatchedObject, lambda: currency.put_nowait(informer.in_sync), paced_by=paced
            )
            tasks = [group.create_task(reflector.run()) for reflector in (watch, informer)]
            for _ in range(3):
                assert await copies.get()
                assert await currency.get()
            assert (watch.error, api.errors, api.server) == ("", {}, "http://first")
            for task in tasks:
                task.cancel()

    asyncio.run(run())
    assert not caplog.records


@pytest.mark.parametrize("sends", [b"", EVENT], ids=["nothing", "an event"])
def test_a_kind_that_gets_no_bookmarks_is_not_listed_again(api_with, monkeypatch, sends):
    monkeypatch.setattr(client, "_LONGEST_SILENCE", 30)
    monkeypatch.setattr(watching, "_STEADY_AFTER", 0)
    watched_from = asyncio.Queue()

    async def on_watch(request):
        watched_from.put_nowait(request.query["resourceVersion"])
        # The limit is short only while the watch is open, so that a slow opening does not count.
        monkeypatch.setattr(client, "_LONGEST_SILENCE", SILENCE)
        await (response := web.StreamResponse()).prepare(request)
        await response.write(sends)
        await asyncio.sleep(10 * SILENCE)
        monkeypatch.setattr(client, "_LONGEST_SILENCE", 30)
        return response

    async def run():
        async with api_with(on_watch) as api, asyncio.TaskGroup() as group:
            task = group.create_task(Informer(api, NODES, {}, WatchedObject, lambda: None).run())
            assert [await watched_from.get() for _ in range(2)] == ["1", "1"]
            task.cancel()

    asyncio.run(run())


def test_a_forbidden_watch_is_reported_steadily_until_a_watch_works(api_with, monkeypatch):
    monkeypatch.setattr(client, "_LONGEST_SILENCE", 30)
    monkeypatch.setattr(watching, "_STEADY_AFTER", 0.5)
    paced = replace(
        pacing.INFORMER_WATCH, after_broken_watch=pacing.Backoff(0), after_forbidden=pacing.Backoff(0)
    )
    watches = itertools.count()

    async def on_watch(request):
        if next(watches) < 3:
            return web.json_response({"message": "no watching"}, status=403)
        await web.StreamResponse().prepare(request)
        return await asyncio.Event().wait()

    async def run():
        async with asyncio.timeout(30), api_with(on_watch) as api, asyncio.TaskGroup() as group:
            states = asyncio.Queue()

            def note():
                states.put_nowait((informer.in_sync, "no watching" in informer.refusal))

            informer = Informer(api, NODES, {}, WatchedObject, note, paced_by=paced)
            task = group.create_task(informer.run())
            seen = [await states.get() for _ in range(8)]
            task.cancel()
        return seen

    assert asyncio.run(run()) == [(True, False), *[(False, True), (True, True)] * 3, (True, False)]


def test_an_outage_neither_outlasts_itself_nor_hides_a_forbidden_watch(api_with, monkeypatch):
    monkeypatch.setattr(client, "_LONGEST_SILENCE", 30)
    at_once = pacing.Backoff(0)
    paced = replace(pacing.INFORMER_WATCH, after_failed_list=at_once, after_forbidden=at_once)
    lists = itertools.count()

    def on_list():
        return web.json_response({"message": "an outage"}, status=503) if next(lists) == 1 else None

    async def on_watch(_request):
        return web.json_response({"message": "no watching"}, status=403)

    async def run():
        async with asyncio.timeout(30), api_with(on_watch, on_list) as api, asyncio.TaskGroup() as group:
            errors = asyncio.Queue()
            informer = Informer(
                api, NODES, {}, WatchedObject, lambda: errors.put_nowait(informer.error), paced_by=paced
            )
            task = group.create_task(informer.run())
            seen = [(await errors.get()).rpartition(": ")[2] for _ in range(4)]
            task.cancel()
        return seen

    assert asyncio.run(run()) == ["", "no watching", "an outage", "no watching"]


@pytest.mark.parametrize("token", [{"not": "text"}, True])
def test_a_malformed_continue_token_is_a_failed_list(api_with, token):
    def on_list():
        return web.json_response({"metadata": {"resourceVersion": "1", "continue": token}, "items": []})

    async def run():
        async with api_with(None, on_list) as api:
            with pytest.raises(ApiError, match=r"does not understand it: .*metadata\.continue"):
                await Informer(api, NODES, {}, WatchedObject, lambda: None).read()

    asyncio.run(run())
