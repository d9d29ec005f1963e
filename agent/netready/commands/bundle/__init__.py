"""Implements the command `netready bundle`, with its flags."""

import asyncio
import contextlib
import os
import sys
import tarfile
import time
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import IO

from netready.commands.bundle import collect, scrub, selection
from netready.commands.bundle.archive import Archive
from netready.commands.bundle.collect import NodeCollector
from netready.commands.shared import cluster, flags, progress
from netready.commands.shared.output import say
from netready.kube.client import Api
from netready.model import Json
from netready.util.errors import UserError
from netready.util.secrets import HIDDEN
from netready.util.text import listed, plural, printable
from netready.util.timetext import timestamp
from netready.version import __version__

DESCRIPTION = (
    "It only reads, starts no pod, and goes on past what is forbidden, dead or slow. It holds Nodes, "
    "Events, the chart's objects, and each chosen node's status, snapshot and logs; its README.txt says "
    "what is missing. The limits are 2 MiB a log, 1,000 objects a list and 256 MiB in all. No Secret is "
    "read. Environment values, foreign annotations, probes' commands and whatever looks like a secret are "
    "redacted. Names, labels and addresses stay."
)

EXIT_PARTIAL = 3
_CAUSES_SHOWN = 10
_NODES_AT_ONCE = 10


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    parser.add_argument(
        "nodes",
        nargs="*",
        type=flags.node_name,
        metavar="node/NAME",
        help="default: those that need attention",
    )
    parser.add_argument("-l", "--selector", type=flags.not_empty, metavar="LABELS", help="such as pool=blue")
    parser.add_argument(
        "-f",
        "--file",
        type=flags.not_empty,
        metavar="FILE",
        help="default: netready-TIME.tar.gz; - for standard output",
    )
    parser.add_argument(
        "--max-nodes", type=flags.count, default=20, metavar="N", help="unless they are named (default: 20)"
    )
    parser.add_argument(
        "--log-lines", type=flags.count, default=2000, metavar="N", help="of each container (default: 2000)"
    )
    parser.add_argument(
        "--cni-logs",
        action="store_true",
        help="add the logs of the CNI's own pods; read them before you share them",
    )
    parser.add_argument(
        "--timeout",
        type=flags.duration,
        default="2m",
        metavar="TIME",
        help="then write what there is (default: 2m)",
    )


def main(arguments: Namespace) -> int:
    if arguments.nodes and arguments.selector:
        raise UserError("give either nodes or --selector")
    if arguments.timeout < 1:
        raise UserError("--timeout: must be at least 1s")
    if arguments.file == "-" and sys.stdout.isatty():
        raise UserError("--file -: standard output is a terminal")
    return cluster.run(arguments, _bundle)


async def _bundle(api: Api, arguments: Namespace) -> int:
    name = time.strftime("netready-%Y%m%dT%H%M%SZ", time.gmtime())
    path = arguments.file or f"{name}.tar.gz"
    with _created(path) as file, tarfile.open(fileobj=file, mode="w|gz") as tar:
        archive = Archive(tar, name, arguments.timeout)
        version = await archive.require(partial(cluster.with_retries, partial(api.get, "/version")))
        archive.add("cluster/version.json", scrub.values(version))
        found = await selection.select_nodes(api, archive, arguments)
        if found.summaries:
            archive.add(
                "cluster/fleet.json", scrub.report([summary.as_json() for summary in found.summaries])
            )
        say(f"collecting from {cluster.described(api)}: {listed(found.chosen) or 'no node'}")
        await asyncio.gather(
            collect.cluster_objects(api, archive, found.namespaces),
            _collect_nodes(api, archive, found, arguments),
            *(
                collect.controller_logs(api, archive, namespace, found.chosen, arguments)
                for namespace in found.namespaces
            ),
        )
        manifest = _manifest(api, archive, found, version)
        archive.add("manifest.json", manifest, despite_limit=True)
        summary = "".join(printable(line) + "\n" for line in _summary(manifest))
        archive.add("README.txt", summary, despite_limit=True)
    for line in list(_grouped(archive.missing))[:_CAUSES_SHOWN]:
        say(f"missing {line}")
    if found.passed_over:
        say(f"left out {listed(found.passed_over)}; give a larger --max-nodes, or name them")
    whole = "partial; its README.txt says what is missing" if archive.missing else "complete"
    say(f"{len(archive.sizes)} files, {whole}")
    if path != "-":
        print(path)
    return EXIT_PARTIAL if archive.missing else 0


async def _collect_nodes(
    api: Api, archive: Archive, found: selection.NodeSelection, arguments: Namespace
) -> None:
    """Collects each chosen node's files, most important node first, in case time runs out."""
    waiting = enumerate(found.chosen, 1)

    async def work() -> None:
        for number, name in waiting:
            progress.note(f"collecting from node {number:,} of {len(found.chosen):,}")
            await NodeCollector(api, archive, name, arguments).collect(found.namespaces)

    await asyncio.gather(*(work() for _ in range(_NODES_AT_ONCE)))


@contextlib.contextmanager
def _created(path: str) -> Iterator[IO[bytes]]:
    """Creates a file that only the user may read.

    It never replaces a file, and is removed after a failure.
    """
    if path == "-":
        yield sys.stdout.buffer
        return
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    except OSError as error:
        raise UserError(f"cannot create {path}: {error.strerror}") from error
    try:
        with open(descriptor, "wb") as file:
            yield file
    except BaseException:
        os.unlink(path)
        raise


def _manifest(api: Api, archive: Archive, found: selection.NodeSelection, version: Json) -> Json:
    return {
        "schemaVersion": 1,
        "takenAt": timestamp(time.time()),
        "netready": __version__,
        "kubernetes": version.get("gitVersion"),
        "cluster": cluster.described(api),
        "states": Counter(summary.state for summary in found.summaries),
        "nodes": found.chosen,
        "passedOver": found.passed_over,
        "missing": dict(sorted(archive.missing.items())),
        "shortened": dict(sorted(archive.shortened.items())),
        "files": dict(sorted(archive.sizes.items())),
    }


def _grouped(reasons: dict[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for path, why in sorted(reasons.items()):
        by_reason[why].append(path)
    for why, paths in by_reason.items():
        yield f"{listed(paths, 3)}: {why}"


def _summary(manifest: Json) -> Iterator[str]:
    yield f"netready {manifest['netready']} took this bundle at {manifest['takenAt']}."
    yield f"Kubernetes {manifest['kubernetes']}, {manifest['cluster']}"
    if total := sum(manifest["states"].values()):
        counts = ", ".join(f"{count} {state}" for state, count in manifest["states"].items())
        yield f"{total} {plural('Node', total)}: {counts}"
    sections = {
        "Nodes in nodes/": [f"{name}: {why}" for name, why in manifest["nodes"].items()],
        "Nodes left out": _grouped(manifest["passedOver"]),
        "Missing": _grouped(manifest["missing"]),
        "Shortened": _grouped(manifest["shortened"]),
    }
    for heading, entries in sections.items():
        if lines := [f"  {entry}" for entry in entries]:
            yield from ("", heading, *lines)
    yield ""
    yield "Start with nodes/NAME/status.txt. To judge a node again: netready check --from snapshot.json"
    yield f"No Secret was read, and what could be one is {HIDDEN}. Names, labels and addresses stay."
