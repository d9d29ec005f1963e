"""Reloads the config file while the agent runs. An invalid version never replaces a valid one."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from netready.host.facts import Unreadable
from netready.host.view import AgentHost
from netready.model import ConfigInUse, Problem
from netready.profiles.settings import Settings
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.statedir import save

log = logging.getLogger(__name__)


class ConfigFile:
    def __init__(
        self, path: str | None, state_dir: Path | None, survive: bool, parse: Callable[[bytes, str], Settings]
    ) -> None:
        self._parse = parse
        # `whole` is the file as written. `settings` is the result of applying this node's pools to it.
        self.whole = self.settings = Settings()
        self.pools: tuple[str, ...] = ()
        self.problem: Problem | None = None
        # `missing` is true while a config file was named but no valid version of it has loaded. No taint
        # changes then, since the operator's settings are unknown.
        self.missing = path is not None
        self._path = path
        self._copy = state_dir / "config.yaml" if state_dir else None
        self._data: bytes | None = None
        if not path:
            return
        try:
            self._take(yamlfile.read(path), path)
        except UserError:
            if not survive:
                raise
            if self._copy:
                with contextlib.suppress(UserError):
                    self._take(yamlfile.read(str(self._copy)), str(self._copy))

    @property
    def in_use(self) -> ConfigInUse:
        digest = "invalid" if self.missing else "defaults"
        if self._data is not None:
            digest = hashlib.sha256(self._data).hexdigest()[:8]
        return ConfigInUse(digest, self.pools, self.settings.taints.enabled)

    def current(self, host: AgentHost) -> Settings:
        if self._path:
            self._follow(host, self._path)
        # The Node's labels select the config's pools. They are read through `host`, so that the engine picks
        # the probes again when a label changes.
        self._apply(host.node_labels())
        return self.settings

    def _follow(self, host: AgentHost, path: str) -> None:
        try:
            text = host.own_text(os.path.abspath(path))
            if text is None:
                raise UserError(f"{path}: no such file")
            if self._take(text.encode(errors="surrogateescape"), path):
                log.info("took up the changed config in %s", path)
            self.problem = None
        except (UserError, Unreadable) as error:
            effect = (
                "no taint changes until it is mended"
                if self.missing
                else "the last good config stays in force"
            )
            self.problem = Problem(path, f"{error}; {effect}")

    def reread(self) -> bool:
        """Reads the file again, for a process that does not watch it. Returns whether it has changed."""
        if not self._path:
            return False
        before, self.problem = self.problem, None
        try:
            return self._take(yamlfile.read(self._path), self._path)
        except UserError as error:
            self.problem = Problem(self._path, f"{error}; the last good config stays in force")
            if self.problem != before:
                log.warning("%s", self.problem.message)
            return False

    def _apply(self, labels: Mapping[str, str]) -> None:
        self.settings, self.pools = self.whole.for_labels(labels), self.whole.pools_of(labels)

    def _take(self, data: bytes, source: str) -> bool:
        if data == self._data:
            return False
        self.whole, self._data, self.missing = self._parse(data, source), data, False
        self._apply({})
        save(self._copy, data)
        return True
