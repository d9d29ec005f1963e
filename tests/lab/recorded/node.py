"""A lab node with the kernel state, files and Nodes of one recording."""

import contextlib
import json
import shutil

from lab.networks import Network
from lab.nodeobject import NODES, NodeObject
from lab.process import run
from lab.rebuilt.base import install_stub
from lab.recorded import kernel
from lab.recorded.folders import api_address
from lab.runtime import BIN_DIR, CONF_DIR


class _Nothing(Network):
    def install(self, node):
        pass


@contextlib.contextmanager
def recorded_node(lab, folder):
    """The API server takes the address of the recorded default gateway."""
    node = lab.add_node(_Nothing(), register=False)
    snapshot = json.loads((folder / "snapshot.json").read_text())
    kernel.rebuild(node, folder)
    _copy_files(node, folder / "files")
    _install_plugins(node, snapshot["reads"])

    own = json.loads((folder / "node.json").read_text())
    node.name, node.object = own["metadata"]["name"], NodeObject(lab.api, own["metadata"]["name"])
    for manifest in (own, *json.loads((folder / "peers.json").read_text())):
        lab.api.create(NODES, _as_registered(manifest))

    gateway = node.gateways[4] = api_address(folder)
    run("ip", "address", "add", f"{gateway}/24", "dev", lab.switch.name)
    try:
        yield node
    finally:
        run("ip", "address", "delete", f"{gateway}/24", "dev", lab.switch.name)


def _copy_files(node, files):
    """Some recordings mirror the node's tree, and others hold the config beside listings."""
    for entry in files.iterdir() if files.exists() else ():
        if entry.is_dir():
            shutil.copytree(entry, node.path(entry.name), dirs_exist_ok=True, copy_function=shutil.copyfile)
        elif entry.suffix in (".conf", ".conflist"):
            node.write(f"{CONF_DIR}/{entry.name}", entry.read_text())
    for directory in node.root.rglob("*/"):
        directory.chmod(0o755)
    node.path("/var/run").symlink_to("../run")


def _install_plugins(node, reads):
    """The binaries were not recorded, but the snapshot says which were there."""
    for one in reads:
        name, *arguments = one["read"]
        if name == "stat" and arguments[0].startswith(f"{BIN_DIR}/") and one.get("value"):
            install_stub(node, arguments[0].removeprefix(f"{BIN_DIR}/"))


def _as_registered(manifest):
    """Without what the agent of the time had written on it."""

    def foreign(entries):
        return {key: value for key, value in (entries or {}).items() if not key.startswith("netready/")}

    metadata, status = manifest["metadata"], manifest["status"]
    return {
        "metadata": {"name": metadata["name"]}
        | {key: foreign(metadata.get(key)) for key in ("labels", "annotations")},
        "spec": {key: value for key, value in manifest["spec"].items() if key != "taints"},
        "status": status
        | {"conditions": [one for one in status["conditions"] if foreign({one["type"]: ""})]},
    }
