"""The client's view of the API server's clock."""

import asyncio
import ssl
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from netready.kube.client import Api
from netready.kube.credentials import Credentials
from netready.kube.errors import ApiError

THEN = 1_000_000_000


class Anonymous(Credentials):
    def __init__(self, server):
        self.server, self.tls = server, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def authorization(self):
        return None


def after_one_answer(status, headers):
    async def answer(_):
        return web.json_response({}, status=status, headers=headers)

    async def scenario():
        app = web.Application()
        app.router.add_get("/api/v1/nodes", answer)
        async with Server(app) as server, Api(Anonymous(f"http://127.0.0.1:{server.port}")) as api:
            try:
                await api.get("/api/v1/nodes")
            except ApiError as error:
                assert error.status == status
            return api

    return asyncio.run(scenario())


def test_it_follows_the_date_header_and_not_a_step_of_the_local_clock(monkeypatch):
    api = after_one_answer(200, {"Date": formatdate(THEN, usegmt=True)})
    monkeypatch.setattr(time, "time", lambda: 2.0 * THEN)
    assert THEN <= api.server_time() < THEN + 3600


@pytest.mark.parametrize(
    ("status", "date"),
    [(502, formatdate(THEN, usegmt=True)), (200, "soon"), (200, "1 Jan 99999999999999 00:00:00 GMT")],
)
def test_without_a_date_to_trust_it_is_the_local_time(monkeypatch, status, date):
    api = after_one_answer(status, {"Date": date})
    monkeypatch.setattr(time, "time", lambda: 5.0)
    assert api.server_time() == 5


def test_a_date_in_retry_after_is_read_on_the_senders_clock():
    dates = {"Date": formatdate(THEN, usegmt=True), "Retry-After": formatdate(THEN + 100, usegmt=True)}
    before = time.monotonic()
    assert after_one_answer(429, dates).throttled_until >= before + 100
