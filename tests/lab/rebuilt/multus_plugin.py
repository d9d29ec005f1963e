"""A stand-in for Multus, thin or thick. It runs the main plugin of the primary network."""

import json
import os
import socket
import subprocess
import sys


def primary_network(config):
    if config["type"] == "multus":
        return config["delegates"][0]
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect("/run/multus/multus.sock")
    root = os.environ["CNI_PATH"].removesuffix("/opt/cni/bin")
    with open(root + config["clusterNetwork"].removeprefix("/host")) as file:
        return json.load(file)


def main():
    if os.environ["CNI_COMMAND"] == "VERSION":
        print(json.dumps({"cniVersion": "1.0.0", "supportedVersions": ["0.3.1", "1.0.0"]}))
        return 0
    network = primary_network(json.load(sys.stdin))
    plugin = {**network["plugins"][0], "name": network["name"], "cniVersion": network["cniVersion"]}
    binary = os.path.join(os.environ["CNI_PATH"], plugin["type"])
    return subprocess.run(binary, input=json.dumps(plugin), text=True).returncode


if __name__ == "__main__":
    sys.exit(main())
