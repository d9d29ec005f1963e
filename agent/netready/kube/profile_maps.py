"""Follows the labelled ConfigMaps by which vendors deliver their profiles: one list, then one watch."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from msgspec import field

from netready import names
from netready.config.settings import Settings
from netready.engine.catalog import is_profile_name
from netready.engine.stand_ins import about_others
from netready.host import reads
from netready.host.cache import ReadCache
from netready.host.config_maps import SOURCE, LabelledProfiles, ProfileFile
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.follow import Follower
from netready.policy.damping import LIVENESS_FACTOR
from netready.policy.trials.objects import Metadata, Object
from netready.util.pacing import Alarm
from netready.util.yamlfile import MAX_BYTES

MAX_CONFIG_MAPS = 16
MAX_FILES = 8


class _Named(Metadata, frozen=True, kw_only=True):
    name: str


class ConfigMap(Object, frozen=True):
    metadata: _Named
    data: dict[str, str] = field(default_factory=dict)


class ProfileMaps:
    def __init__(self, api: Api, cache: ReadCache, settings: Callable[[], Settings]) -> None:
        self._cache = cache
        self._settings = settings
        self._changed = Alarm()
        path = f"/api/v1/namespaces/{api.credentials.namespace}/configmaps"
        selector = {"labelSelector": names.PROFILE_SELECTOR}
        self._follower = Follower(api, path, selector, ConfigMap, self._changed.ring, most=MAX_CONFIG_MAPS)
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()
        # By name, those in force. None until the first list.
        self._maps: dict[str, ConfigMap] | None = None
        self._gone_since: dict[str, float] = {}
        self._refused_since: float | None = None
        cache.put(reads.LABELLED_PROFILES.key(), LabelledProfiles("unread"))

    async def read_once(self) -> None:
        with contextlib.suppress(ApiError):
            await self._follower.read()
        self._update(time.monotonic())

    async def begin(self) -> None:
        """Lets run() start, and waits for its first attempt. Call it once the API server answers."""
        self._wanted.set()
        await self._tried.wait()

    async def run(self) -> None:
        await self._wanted.wait()
        await asyncio.gather(self._follower.run(), self._keep_updating())

    async def _keep_updating(self) -> None:
        due = None
        while True:
            await self._changed.wait(None if due is None else due - time.monotonic())
            due = self._update(time.monotonic())
            self._tried.set()

    def _update(self, now: float) -> float | None:
        """Returns when the clock alone will change what is in force."""
        follower, grace = self._follower, self._settings().timing.fail_after
        if follower.current:
            self._take({one.metadata.name: one for one in follower.objects}, now)
        # One that is deleted and made again, as by `helm upgrade --force`, must leave no gap.
        for name, since in list(self._gone_since.items()):
            if self._maps and follower.current and now >= since + grace:
                del self._maps[name], self._gone_since[name]
                self._changed.ring()  # another may have waited for its place
        deadlines = [since + grace for since in self._gone_since.values()]

        errors = [f"the labelled ConfigMaps cannot be read: {follower.failure}"] if follower.failure else []
        if self._maps is None:
            # An API server that is starting may refuse for a moment. A lasting refusal must not blind us.
            self._refused_since = (self._refused_since or now) if follower.refusal else None
            deadlines = [self._refused_since + grace * LIVENESS_FACTOR] if self._refused_since else []
            given_up = any(now >= deadline for deadline in deadlines)
            found = LabelledProfiles("partial" if given_up else "unread", (), tuple(errors))
        else:
            found = self._in_force(self._maps, errors if follower.refusal else [])
        self._cache.put(reads.LABELLED_PROFILES.key(), found)
        return min((deadline for deadline in deadlines if deadline > now), default=None)

    def _take(self, listed: dict[str, ConfigMap], now: float) -> None:
        """A new ConfigMap never pushes out one that is in force."""
        maps = self._maps = self._maps or {}
        for name in sorted(listed):
            if name in maps or len(maps) < MAX_CONFIG_MAPS:
                maps[name] = listed[name]
        # A list that was cut short says nothing of the names after its last.
        gone = [n for n in maps if n not in listed and not (self._follower.overflows and n > max(listed))]
        self._gone_since = {name: self._gone_since.get(name, now) for name in gone}

    def _in_force(self, maps: dict[str, ConfigMap], errors: list[str]) -> LabelledProfiles:
        files: list[ProfileFile] = []
        for name, one in sorted(maps.items()):
            files += (own := list(_files_of(name, one)))
            if not own:
                errors.append(f"{SOURCE}{name}: holds no profile, as no key of its data ends in .yaml")
        if self._follower.overflows:
            errors.append(
                f"more than {MAX_CONFIG_MAPS} ConfigMaps are labelled {names.PROFILE_SELECTOR}; "
                f"only these are read: {', '.join(sorted(maps))}"
            )
        return LabelledProfiles(
            "partial" if self._follower.overflows else "whole", tuple(files), tuple(errors)
        )


def _files_of(name: str, one: ConfigMap) -> Iterator[ProfileFile]:
    keys, room = sorted(filter(is_profile_name, one.data)), MAX_BYTES
    for key in keys[:MAX_FILES]:
        source, size = f"{SOURCE}{name}/{key}", len(one.data[key].encode())
        if size > room:
            error = f"over the limit of {MAX_BYTES // 1024} KiB for a ConfigMap's profiles"
            yield ProfileFile(source, None, error, about_others(one.data[key][:MAX_BYTES]))
        else:
            room -= size
            yield ProfileFile(source, one.data[key])
    for key in keys[MAX_FILES : MAX_FILES + 1]:
        error = f"over the limit of {MAX_FILES} profiles in a ConfigMap, as are any after it"
        unread = "\n".join(one.data[later] for later in keys[MAX_FILES:])
        yield ProfileFile(f"{SOURCE}{name}/{key}", None, error, about_others(unread[:MAX_BYTES]))
