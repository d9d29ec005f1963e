"""Builds the parts of the agent for `netready run`, connects them, and runs them until it is stopped."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from netready.daemon import routes
from netready.daemon.probe_loop import ProbeLoop, StaleMount
from netready.engine.catalog import Catalog
from netready.engine.runner import Engine
from netready.host.system import this_machine
from netready.host.view import FROM_PODS, AgentHost, encode_answer
from netready.kube.client import Api
from netready.kube.cluster import ClusterReader
from netready.kube.credentials import Credentials
from netready.kube.profile_maps import ProfileMaps
from netready.kube.publisher import Publisher
from netready.kube.removal import Withdrawal
from netready.kube.watch import NodeWatch
from netready.kube.writer import Verdicts, now
from netready.model import Json
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.policy.node import override_until
from netready.profiles.plugins import Plugins
from netready.profiles.reloading import ConfigFile
from netready.proof.agent.canary import CanaryLink, ProofOptions
from netready.proof.agent.pods import OwnPods
from netready.proof.agent.trials import AgentParts, TrialLink, TrialOptions
from netready.report import document
from netready.report.status import describe_publishing, describe_taints
from netready.util.errors import UserError
from netready.util.pacing import Wakeup
from netready.util.server import serve
from netready.util.signals import cancel_on_signals
from netready.util.timetext import timestamp
from netready.version import __version__

log = logging.getLogger(__name__)

EXIT_STALE_MOUNT = 75
_STALLED_AFTER = 120.0
# Publishing counts as stalled after this many seconds. That allows for the publisher's longest sleep,
# followed by a round in which a dozen requests time out.
_PUBLISHING_STALLED_AFTER = 180.0


@dataclass(frozen=True)
class AgentOptions:
    node_name: str
    host_root: str
    probe_dirs: Sequence[str]
    state_dir: Path | None
    listen: tuple[str, int]
    metrics_listen: tuple[str, int] | None
    dry_run: bool
    proof: ProofOptions
    # `trials` is None if the agent is not to start trial pods.
    trials: TrialOptions | None
    labelled_profiles: bool
    clean_up: bool = False
    lift_startup_taints: bool = False


class Agent:
    def __init__(self, options: AgentOptions, config: ConfigFile, api: Api) -> None:
        self._options = options
        self._config = config
        self._api = api
        self._node_uid = ""
        self._node_changed, host_changed = Wakeup(), Wakeup()
        api.configured = config.settings.cluster.configured_server
        self.machine = this_machine(options.host_root, host_changed.set, watch=True)
        self.machine.follow(api.clock)
        self._catalog = Catalog(options.probe_dirs)
        self.engine = Engine(self.machine.cache, config.current, self._catalog)
        self._plugins = Plugins(self.machine)
        self.probing = ProbeLoop(self.machine, self._plugins, self.engine, config, host_changed)
        self.probing.on_verdict = self._submit
        self._cluster = ClusterReader(
            api, options.node_name, self.machine.cache, self.machine.fingerprint, options.state_dir
        )
        self._profile_maps = None
        if options.labelled_profiles:
            self._profile_maps = ProfileMaps(api, self.machine.cache, lambda: config.settings)
        self.machine.source.delegated |= self._cluster.slow_reads
        self.machine.on_route_change = self._route_changed
        self._watch = NodeWatch(api, options.node_name, self._notice_node)
        self.publisher = Publisher(
            api, self._watch, self._cluster.fleet, self.machine.boot_id, options.dry_run, self._taint_changed
        )
        self._withdrawal = None
        if options.clean_up:
            self._withdrawal = Withdrawal(
                api, self._watch, lambda: config.settings, options.lift_startup_taints
            )
        self._pods = OwnPods(api, options.node_name)
        self._canary = self._trials = None
        if options.proof.has_canary or options.trials:
            self._canary = CanaryLink(
                options.proof,
                api,
                options.node_name,
                self._cluster.peers,
                self._pods,
                self.machine.cache,
                self.publisher.submit_canary_status,
            )
        else:
            self.publisher.submit_canary_status("")
        # A dry run has no trials, because the agent starts a trial pod by putting a label on its Node.
        if self._canary and not options.dry_run:
            self._trials = TrialLink(self._parts_for_trials(self._canary), self.machine)
            self.probing.review = self._trials.review

    def _parts_for_trials(self, canary: CanaryLink) -> AgentParts:
        return AgentParts(
            api=self._api,
            config=self._config,
            cache=self.machine.cache,
            canary=canary,
            fleet=self._cluster.fleet,
            probing=self.probing,
            pods=self._pods,
            wakeup=Wakeup(),
            submit=self.publisher.submit_proof,
            boot_id=self.machine.boot_id,
            options=self._options.trials,
        )

    async def run(self) -> None:
        options = self._options
        loops = [self._watch.run, self._follow_node, self.machine.listen, self.probing.run, self._cluster.run]
        loops += [self.publisher.run, self.publisher.events.run]
        if self._profile_maps:
            loops.append(self._profile_maps.run)
        if self._withdrawal:
            loops.append(self._withdrawal.run)
        listeners = [serve(routes.local(self), *options.listen)]
        if options.metrics_listen:
            listeners.append(serve(routes.metrics_only(self), *options.metrics_listen, await_address=True))
        if self._canary:
            loops += [self._pods.informer.run, self._canary.run]
        if self._trials:
            loops += self._trials.loops
        try:
            async with contextlib.AsyncExitStack() as stack:
                for listener in listeners:
                    await stack.enter_async_context(listener)
                async with asyncio.TaskGroup() as group:
                    for loop in loops:
                        group.create_task(loop())
        finally:
            await self.machine.close()
            await self._plugins.close()

    def stalled(self) -> str:
        """Names the loop that has stopped making progress, or returns an empty string if both loops work."""
        if time.monotonic() - self.probing.ran_at >= _STALLED_AFTER:
            return "probing"
        # Deliberate waits before a write to the Node are not a stall. They are the API server's Retry-After,
        # and a random delay of up to failAfter, plus 40 s in a cluster of 5,000 nodes.
        due = max(
            self.publisher.tried_at + self._config.settings.timing.fail_after, self._api.throttled_until
        )
        return "publishing" if time.monotonic() - due >= _PUBLISHING_STALLED_AFTER else ""

    def status(self) -> Json:
        judgement, node = self.probing.judgement, self._watch.node
        status = document.build(self._options.node_name, self.probing.findings, judgement)
        document.add_times(status, judgement, time.monotonic())
        override = node and override_until(node, now())
        publishing = describe_publishing(self.publisher, self._watch, self._api.server, self._options.dry_run)
        if self._withdrawal and self._withdrawal.error:
            publishing["error"] = self._withdrawal.error
        return status | {
            "version": __version__,
            "config": msgspec.to_builtins(self._config.in_use),
            "pools": list(self._config.pools),
            "taints": describe_taints(node, judgement, self._config.settings, self.publisher),
            "overrideUntil": timestamp(override) if override else None,
            "publishing": publishing,
            "canary": self._canary.targets() if self._canary else [],
            **(self._trials.status() if self._trials else {"trial": None, "overruled": []}),
            "transitions": list(self.probing.transitions),
        }

    def snapshot(self) -> str:
        # The import is deferred to save memory, because few agents are ever asked for a snapshot.
        from netready.replay import snapshot

        findings, settings, results = (
            self.engine.evaluate(),
            self._config.settings,
            self.engine.opaque_results(),
        )
        recorded = self.machine.cache.recorded()
        seen = snapshot.Inspection(
            self._options.node_name, settings, findings, self._catalog.drop_ins, recorded, results
        )
        return snapshot.write(seen, judge(Judgement(), findings, settings, Now(0, 0)).ready)

    def proof(self) -> Json:
        """Returns what the canary and the trials have seen, for `check` and `snapshot`."""
        known = self.machine.cache.recorded()
        found = {read.name: encode_answer(known[read.key()]) for read in FROM_PODS if read.key() in known}
        return {"node": self._options.node_name, "reads": found}

    def counters(self) -> Json:
        tally = self.probing.tally
        return {
            "settings": self._config.settings,
            "node": self._watch.node,
            "frozen": self._config.missing,
            "probeSeconds": self.engine.durations(),
            "timeToReady": self.probing.time_to_ready,
            "budgetHolds": self.publisher.holds,
            "apiErrors": self._api.errors,
            "transitions": tally.transitions,
            "trials": tally.trials,
            "paths": self._canary.totals if self._canary else {},
            "reasonLabel": tally.reason_label,
        }

    async def _follow_node(self) -> None:
        await self._cluster.gather()
        while True:
            node = self._watch.node
            if node and node["metadata"]["uid"] != self._node_uid:
                # Read the cluster's facts and the profiles first, or the first verdict would be Unknown.
                self._cluster.peers.follow(node)
                await self._cluster.gather()
                if self._profile_maps:
                    await self._profile_maps.begin()
                if node := self._watch.node:
                    self._node_uid = node["metadata"]["uid"]
                    self.probing.resume(node, self.machine.boot_id)
            if node:
                self._cluster.set_node(node)
                self.probing.notice_node(node)
            if node and self._canary:
                self._canary.set_node(node)
            if node and self._trials:
                self._trials.set_node(node)
            self.publisher.wake()
            await self._node_changed.wait(None)

    def _notice_node(self) -> None:
        """Holds back the current verdict if new labels have moved the Node to other pools of the config.

        The watch calls this before the publisher sees the changed Node, so the old pools' settings are
        never applied to it.
        """
        if self._has_changed_pools():
            self._submit()
            self.probing.wake()
        if self._withdrawal:
            self._withdrawal.wake()
        self._node_changed.set()

    def _has_changed_pools(self) -> bool:
        labels = self._watch.node["metadata"].get("labels") if self._watch.node else None
        known = AgentHost(self.machine.cache).conventions().labels
        return self._config.whole.pools_of((labels or {}) | known) != self._config.pools

    def _submit(self) -> None:
        self._api.configured = self._config.settings.cluster.configured_server
        self._cluster.fleet.fail_after = self._config.settings.timing.fail_after
        config, probing = self._config, self.probing
        self.publisher.submit(
            Verdicts(
                # A verdict that was reached with the settings of the Node's former pools gets an empty Node
                # UID, which makes the publisher ignore it.
                "" if self._has_changed_pools() else self._node_uid,
                probing.judgement,
                config.settings,
                probing.findings.problems,
                config.missing,
                self._cluster.memory_annotation,
                msgspec.json.encode(config.in_use).decode(),
            )
        )

    def _route_changed(self) -> None:
        if self._canary:
            self._canary.look_soon()

    def _taint_changed(self, key: str, change: str) -> None:
        judgement, why = self.probing.judgement, ("", "")
        # The soft taint is added before any condition changes, so only this log line can give its cause.
        if key == self._config.settings.taints.keys.suspect and change == "added":
            if causes := judgement.causes:
                why = causes[0].reason, causes[0].message
            elif judgement.add_failing:
                why = "", "a pod got no network"
        self.probing.record("taint", key, change, *why)


async def run(options: AgentOptions, config: ConfigFile, credentials: Credentials) -> int:
    if sys.platform == "win32" and (options.proof.has_canary or options.trials or options.labelled_profiles):
        raise UserError("--canary, --trials and --labelled-profiles work only on Linux")
    cancel_on_signals()
    code = 0
    try:
        await credentials.load()
        async with Api(credentials) as api:
            agent = Agent(options, config, api)
            log.info(
                "netready %s on %s%s", __version__, options.node_name, ", dry run" if options.dry_run else ""
            )
            try:
                await agent.run()
            except* StaleMount as stale:
                log.warning("%s; exiting, so that the kubelet mounts it afresh", stale.exceptions[0])
                code = EXIT_STALE_MOUNT
    except asyncio.CancelledError:
        log.info("stopping; conditions and taints stay as they are")
    return code
