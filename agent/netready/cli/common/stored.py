"""--from, for the commands that take a snapshot in place of this machine."""

import sys
from argparse import Namespace

from netready.cli.arguments.shared import refuse
from netready.cli.common import profile_files
from netready.cli.common.inspection import inspect, judged
from netready.engine import snapshot, trying
from netready.engine.formats import load_settings
from netready.engine.snapshot import Inspection
from netready.util import yamlfile


def is_a_try(arguments: Namespace) -> bool:
    return bool(arguments.snapshot and (arguments.config or arguments.probe_dir or arguments.profile))


def here_or_stored(arguments: Namespace) -> Inspection:
    if not arguments.snapshot:
        refuse(["profile"] * bool(arguments.profile), "needs --from; on this machine, use --probe-dir")
        return inspect(arguments)
    refuse(["labelled_profiles"] * arguments.labelled_profiles, "needs a cluster; a snapshot has its own")
    path = "/dev/stdin" if arguments.snapshot == "-" else arguments.snapshot
    recording = snapshot.read(yamlfile.read(path, snapshot.MAX_BYTES), arguments.snapshot)
    if is_a_try(arguments):
        profiles = profile_files.load([*arguments.probe_dir, *arguments.profile], recording.drop_ins)
        return trying.run(recording, load_settings(arguments.config) if arguments.config else None, profiles)
    seen = snapshot.run(recording)
    if judged(seen).ready != recording.ready:
        print("netready: the agent that took this snapshot gave another verdict", file=sys.stderr)
    return seen
