"""Which CNI daemons run in a cluster whose agents cannot reach their sockets."""

import re
from pathlib import Path, PurePosixPath

from netready import names
from netready.model import Json
from netready.report.fleet import scheduling
from netready.util import yamlfile

DAEMONS = yamlfile.load_shipped(Path(__file__).with_name("mounts.yaml"), dict[str, dict[str, str]])


def _host_paths(daemon_set: Json) -> list[str]:
    volumes = scheduling.pod_spec(daemon_set).get("volumes") or ()
    return [re.sub("^/var/run", "/run", one["hostPath"]["path"]) for one in volumes if "hostPath" in one]


def worth_adding(daemon_sets: list[Json]) -> list[Json]:
    agents = [one for one in daemon_sets if scheduling.is_selected(one, names.AGENT_SELECTOR)]
    mounted = [path for one in agents for path in _host_paths(one)]
    running = [scheduling.name_and_images(one) for one in daemon_sets if one not in agents]
    return [
        {"value": "hostMounts.daemons", "add": name, "path": daemon["path"], "shows": daemon["shows"]}
        for name, daemon in DAEMONS.items()
        if any(re.search(daemon["runs"], text) for text in running)
        and not any(PurePosixPath(daemon["path"]).is_relative_to(path) for path in mounted)
    ]
