"""Elects one replica by a Lease, as client-go does. Only that replica watches and writes."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine

from netready import names
from netready.kube import objects, pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.leases import holder_of, leases_path, micro_time
from netready.model import Json
from netready.util.text import printable

log = logging.getLogger(__name__)


class Election:
    def __init__(self, api: Api, identity: str) -> None:
        self._leads_until = 0.0
        self.error = ""
        # /healthz fails if the last attempt to read or write the Lease ended too long ago, so its time is
        # kept.
        self.tried_at = time.monotonic()
        self._api = api
        self._identity = identity
        self._path = leases_path(api.credentials.namespace)
        self._lease: Json | None = None
        # Replicas' clocks may differ, so a Lease's age is counted from when this replica saw it change.
        self._changed_at = time.monotonic()

    def is_leading(self) -> bool:
        """Goes by the clock, because a frozen process may wake with its Lease lost and no timer run yet."""
        return time.monotonic() < self._leads_until

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, and cancels it when the Lease may be lost.

        If `lead` returns, the other replica is given the chance to take over.
        """
        while True:
            asked_at = time.monotonic()
            if await self._try_to_hold():
                await self._lead(lead, asked_at)
            await asyncio.sleep(pacing.LEADER_RENEWS_EVERY)

    async def _lead(self, lead: Callable[[], Coroutine[None, None, None]], renewed_at: float) -> None:
        log.info("this replica leads")
        self._leads_until = renewed_at + pacing.LEADER_GIVES_UP_AFTER
        try:
            async with asyncio.TaskGroup() as group:
                tasks = group.create_task(lead()), group.create_task(self._keep_renewing())
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
        finally:
            self._leads_until = 0.0
        log.warning("this replica no longer leads")
        if not tasks[0].cancelled():
            await self.resign()
            await asyncio.sleep(pacing.LEADER_RENEWS_EVERY)

    async def _keep_renewing(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._leads_until) as deadline:
                while self._is_ours():
                    await asyncio.sleep(1 if self.error else pacing.LEADER_RENEWS_EVERY)
                    asked_at = time.monotonic()
                    if await self._try_to_hold():
                        self._leads_until = asked_at + pacing.LEADER_GIVES_UP_AFTER
                        deadline.reschedule(self._leads_until)

    async def resign(self) -> None:
        """Frees the Lease, so that the other replica need not wait for it to expire."""
        if self._is_ours():
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._write(holder="")

    def _is_ours(self) -> bool:
        return self._lease is not None and holder_of(self._lease) == self._identity

    async def _try_to_hold(self) -> bool:
        try:
            if self.error or not self._is_ours():
                await self._read()
            has_expired = time.monotonic() > self._changed_at + pacing.LEADER_LEASE_LASTS
            if self._is_ours() or has_expired or not holder_of(self._lease or {}):
                await self._write(self._identity)
            self.error = ""
        except ApiError as error:
            if error.status != 409 and str(error) != self.error:
                log.warning("%s; trying again", printable(str(error)))
            self.error = str(error)
        self.tried_at = time.monotonic()
        return self._is_ours() and not self.error

    async def _read(self) -> None:
        found = await self._api.find(f"{self._path}/{names.CONTROLLER_LEASE}")
        if found != self._lease:
            self._lease = found and objects.checked(found, objects.LeaseObject)
            self._changed_at = time.monotonic()

    async def _write(self, holder: str) -> None:
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": pacing.LEADER_LEASE_LASTS,
            "renewTime": micro_time(self._api.server_time()),
        }
        if self._lease:
            path = f"{self._path}/{names.CONTROLLER_LEASE}"
            written = await self._api.send("PUT", path, self._lease | {"spec": spec})
        else:
            metadata = {"name": names.CONTROLLER_LEASE}
            written = await self._api.send("POST", self._path, {"metadata": metadata, "spec": spec})
        self._lease, self._changed_at = objects.checked(written, objects.LeaseObject), time.monotonic()
