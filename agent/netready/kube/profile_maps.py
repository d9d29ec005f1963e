"""Follows the labelled ConfigMaps by which vendors deliver their profiles: one list, then one watch."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from msgspec import field
from msgspec.structs import force_setattr

from netready import names
from netready.host.cache import ReadCache
from netready.host.config_maps import SOURCE, LabelledProfiles, ProfileFile, files_of
from netready.host.view import AgentHost
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.objects import Metadata, WatchedObject
from netready.kube.watch import Informer
from netready.policy.damping import LIVENESS_FACTOR
from netready.profiles.settings import Settings
from netready.util.pacing import Wakeup

MAX_CONFIG_MAPS = 16
# A page is held whole in memory, and each ConfigMap in it can take several megabytes.
_PER_PAGE = 2


class _Named(Metadata, frozen=True, kw_only=True):
    name: str
    creation_timestamp: str = ""


class ConfigMap(WatchedObject, frozen=True):
    metadata: _Named
    data: dict[str, str] = field(default_factory=dict)
    files: tuple[ProfileFile, ...] = ()

    def __post_init__(self) -> None:
        """Keeps only the profiles within the size limits, as a ConfigMap can hold a megabyte of anything."""
        force_setattr(self, "files", tuple(files_of(self.metadata.name, self.data)))
        self.data.clear()


class ProfileMaps:
    def __init__(self, api: Api, cache: ReadCache, settings: Callable[[], Settings]) -> None:
        self._cache = cache
        self._settings = settings
        self._changed = Wakeup()
        path = f"/api/v1/namespaces/{api.credentials.namespace}/configmaps"
        selector = {"labelSelector": names.PROFILE_SELECTOR}
        self._informer = Informer(
            api, path, selector, ConfigMap, self._changed.set, most=MAX_CONFIG_MAPS, per_page=_PER_PAGE
        )
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()
        # `_maps` has the ConfigMaps in use, by name. It is None until a list has succeeded.
        self._maps: dict[str, ConfigMap] | None = None
        self._gone_since: dict[str, float] = {}
        self._refused_since: float | None = None
        cache.put(AgentHost.labelled_profiles.key(), LabelledProfiles("unread"))

    async def read_once(self) -> None:
        with contextlib.suppress(ApiError):
            await self._informer.read()
        self._update(time.monotonic())

    async def begin(self) -> None:
        """Lets run() start, and waits for its first attempt. Call it once the API server answers."""
        self._wanted.set()
        await self._tried.wait()

    async def run(self) -> None:
        await self._wanted.wait()
        await asyncio.gather(self._informer.run(), self._keep_updating())

    async def _keep_updating(self) -> None:
        due = None
        while True:
            await self._changed.wait(None if due is None else due - time.monotonic())
            due = self._update(time.monotonic())
            self._tried.set()

    def _update(self, now: float) -> float | None:
        """Hands the current profiles to the probes, and returns when to call this again, if at all."""
        informer, grace = self._informer, self._settings().timing.fail_after
        if informer.in_sync:
            self._take({config_map.metadata.name: config_map for config_map in informer.objects}, now)
        # A deleted ConfigMap stays in force for a while, as `helm upgrade --force` deletes and recreates it.
        for name, since in list(self._gone_since.items()):
            if self._maps and informer.in_sync and now >= since + grace:
                del self._maps[name], self._gone_since[name]
                # A ConfigMap that was over the limit may now fit.
                self._changed.set()
        deadlines = [since + grace for since in self._gone_since.values()]

        errors = [f"the labelled ConfigMaps cannot be read: {informer.error}"] if informer.error else []
        if self._maps is None:
            # An API server that is starting may refuse the list for a moment. If the refusal lasts, the agent
            # stops waiting and judges the node without these profiles.
            self._refused_since = (self._refused_since or now) if informer.refusal else None
            deadlines = [self._refused_since + grace * LIVENESS_FACTOR] if self._refused_since else []
            given_up = any(now >= deadline for deadline in deadlines)
            found = LabelledProfiles("partial" if given_up else "unread", (), tuple(errors))
        else:
            found = self._in_force(self._maps, errors if informer.refusal else [])
        self._cache.put(AgentHost.labelled_profiles.key(), found)
        return min((deadline for deadline in deadlines if deadline > now), default=None)

    def _take(self, listed: dict[str, ConfigMap], now: float) -> None:
        """Stores the listed ConfigMaps, up to the limit on their number, and notes which have gone.

        A new ConfigMap never displaces one that is already in use.
        """
        maps = self._maps = self._maps or {}
        for name in sorted(listed):
            if name in maps or len(maps) < MAX_CONFIG_MAPS:
                maps[name] = listed[name]
        # A list that was cut short says nothing of the names that sort after its last name.
        gone = [n for n in maps if n not in listed and not (self._informer.overflows and n > max(listed))]
        self._gone_since = {name: self._gone_since.get(name, now) for name in gone}

    def _in_force(self, maps: dict[str, ConfigMap], errors: list[str]) -> LabelledProfiles:
        files: list[ProfileFile] = []
        # The oldest come first, so that a newer ConfigMap cannot take a profile's name from them, or use up
        # the limits that all of them share.
        for name, config_map in sorted(
            maps.items(), key=lambda item: (item[1].metadata.creation_timestamp, item[0])
        ):
            files += config_map.files
            if not config_map.files:
                errors.append(f"{SOURCE}{name}: holds no profile, as no key of its data ends in .yaml")
        if self._informer.overflows:
            errors.append(
                f"more than {MAX_CONFIG_MAPS} ConfigMaps are labelled {names.PROFILE_SELECTOR}; "
                f"only these are read: {', '.join(sorted(maps))}"
            )
        return LabelledProfiles(
            "partial" if self._informer.overflows else "whole", tuple(files), tuple(errors)
        )
