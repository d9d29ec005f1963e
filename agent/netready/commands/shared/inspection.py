"""Runs every probe once, on this machine or on a snapshot, with the profiles that the command line names."""

import asyncio
import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from netready.commands.shared import flags, local_agent, progress
from netready.commands.shared.output import say
from netready.engine.catalog import Catalog, DropIn, assemble
from netready.engine.formats import ProfileFormat, load_settings
from netready.engine.runner import Engine
from netready.host.config_maps import is_profile_name
from netready.host.view import AgentHost
from netready.kube.credentials import Credentials, InCluster, Kubeconfig
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.profiles.settings import Settings
from netready.replay import snapshot, what_if
from netready.replay.snapshot import Inspection
from netready.util import yamlfile
from netready.util.errors import UserError

if TYPE_CHECKING:
    from netready.host.machine import Machine


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the flags of the commands that inspect either this machine or a snapshot."""
    flags.add_own_kubeconfig(parser)
    flags.add_host_flags(parser)
    flags.add_listen(parser)
    flags.default_to_the_agents(parser)
    parser.add_argument(
        "--from",
        dest="snapshot",
        type=flags.not_empty,
        metavar="FILE",
        help="use a snapshot instead of this machine; --config, --probe-dir and --profile are tried on it, "
        "and a probe that needs a read which it lacks is skipped",
    )
    parser.add_argument(
        "--profile",
        type=flags.not_empty,
        action="append",
        default=[],
        metavar="FILE",
        help="with --from: a profile to add, or to replace the one of its name; may be repeated",
    )
    flags.add_output(parser)
    flags.add_verbose(parser)


def judged(seen: Inspection) -> Judgement:
    return judge(Judgement(), seen.findings, seen.settings, Now(0, 0))


def inspect(arguments: Namespace) -> Inspection:
    local_agent.adopt_flags(arguments)
    settings = load_settings(arguments.config)
    if arguments.kubeconfig and not arguments.node_name:
        raise UserError("with --kubeconfig, give --node-name or set NODE_NAME")
    overrides = flags.overrides_on_a_node(arguments)
    credentials: Credentials | None = None
    if arguments.kubeconfig:
        credentials = Kubeconfig(arguments.kubeconfig, arguments.context, overrides)
    elif arguments.node_name and InCluster.available():
        credentials = InCluster()
    if arguments.labelled_profiles and not credentials:
        raise UserError("--labelled-profiles needs a cluster: give --kubeconfig and --node-name")
    return asyncio.run(_inspect(arguments, settings, credentials))


async def _inspect(arguments: Namespace, settings: Settings, credentials: Credentials | None) -> Inspection:
    # These imports are late, because judging a snapshot needs neither the host's readers nor Python plugins.
    from netready.host.system import this_machine
    from netready.profiles.plugins import Plugins

    answered, catalog = asyncio.Event(), Catalog(arguments.probe_dir)
    machine = this_machine(arguments.host_root, answered.set, watch=False)
    engine = Engine(machine.cache, lambda _: settings, catalog)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(progress.shown())
        progress.note("probing this node")
        if credentials:
            await _join_cluster(stack, credentials, arguments, settings, machine)
            for key, seen in local_agent.seen_by_pods(arguments.listen, arguments.node_name).items():
                machine.cache.put(key, seen)
        settings = settings.for_labels(AgentHost(machine.cache).node_labels())
        stack.push_async_callback(Plugins(machine).close)
        stack.push_async_callback(machine.close)
        findings = await engine.settle(answered)
        return Inspection(
            arguments.node_name,
            settings,
            findings,
            catalog.drop_ins,
            machine.cache.recorded(),
            engine.opaque_results(),
        )


async def _join_cluster(
    stack: contextlib.AsyncExitStack,
    credentials: Credentials,
    arguments: Namespace,
    settings: Settings,
    machine: "Machine",
) -> None:
    # These import aiohttp, which is slow to load and is not needed without a cluster.
    from netready.kube.client import NODES, Api
    from netready.kube.cluster import ClusterReader
    from netready.kube.errors import ApiError
    from netready.kube.profile_maps import ProfileMaps

    await credentials.load()
    api = await stack.enter_async_context(Api(credentials))
    api.configured = settings.cluster.configured_server
    machine.follow(api.clock)
    name = arguments.node_name
    cluster = ClusterReader(api, name, machine.cache, machine.fingerprint)
    machine.source.delegated |= cluster.slow_reads
    try:
        cluster.set_node(await api.get(f"{NODES}/{name}"))
        errors = await cluster.gather(may_wait=False)
    except ApiError as error:
        errors = [error]
    if arguments.labelled_profiles:
        await ProfileMaps(api, machine.cache, lambda: settings).read_once()
    if errors:
        say(errors[0])


def is_what_if(arguments: Namespace) -> bool:
    """Whether a snapshot is to be judged with other settings or profiles than those it was taken with."""
    return bool(arguments.snapshot and (arguments.config or arguments.probe_dir or arguments.profile))


def here_or_stored(arguments: Namespace) -> Inspection:
    if not arguments.snapshot:
        flags.refuse(["profile"] * bool(arguments.profile), "needs --from; on this machine, use --probe-dir")
        return inspect(arguments)
    flags.refuse(
        ["labelled_profiles"] * arguments.labelled_profiles, "needs a cluster; a snapshot has its own"
    )
    path = "/dev/stdin" if arguments.snapshot == "-" else arguments.snapshot
    recording = snapshot.read(yamlfile.read(path, snapshot.MAX_BYTES), arguments.snapshot)
    if is_what_if(arguments):
        profiles = load([*arguments.probe_dir, *arguments.profile], recording.drop_ins)
        return what_if.run(recording, load_settings(arguments.config) if arguments.config else None, profiles)
    seen = snapshot.run(recording)
    if judged(seen).ready != recording.ready:
        say("the agent that took this snapshot gave another verdict")
    return seen


def yaml_files(paths: Iterable[str]) -> list[str]:
    """Replaces each directory in `paths` with the YAML files that the agent would load from it."""
    found: list[str] = []
    for path in paths:
        if not os.path.isdir(path):
            found.append(path)
            continue
        names = sorted(filter(is_profile_name, os.listdir(path)))
        if not names:
            raise UserError(f"{path}: it holds no .yaml file")
        found += [os.path.join(path, name) for name in names]
    return list(dict.fromkeys(found))


def load(paths: Iterable[str], beside: Sequence[DropIn] = ()) -> list[DropIn]:
    """Loads the profiles in `paths`. A bad file is an error here, whereas the agent would skip it.

    The loaded profiles may extend or require the profiles in `beside`.
    """
    contents = {path: yamlfile.read(path) for path in yaml_files(paths)}
    loaded = [
        DropIn(path, False, yamlfile.load(data, ProfileFormat, path)) for path, data in contents.items()
    ]
    for problem in assemble([*beside, *loaded]).problems:
        if problem.source in contents:
            raise UserError(
                yamlfile.Lines(contents[problem.source]).added_to(problem.message, problem.source)
            )
    return loaded
