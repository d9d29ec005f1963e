"""A stand-in for flannel's CNI plugin, which conda-forge and Debian do not package.

Like the real one, it turns subnet.env into a config for the bridge and host-local plugins, hands over to
them, and keeps that config for DEL. It is copied to each node and runs on the standard library alone.
"""

import ipaddress
import json
import os
import sys

VERSIONS = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0"]


def read_subnet_file(path):
    with open(path) as lines:
        return dict(line.strip().split("=", 1) for line in lines if "=" in line)


def delegate_config(config):
    values = read_subnet_file(config.get("subnetFile", "/run/flannel/subnet.env"))
    ipam = {"type": "host-local", "routes": [], **config.get("ipam", {}), "ranges": []}
    for prefix in ("FLANNEL", "FLANNEL_IPV6"):
        if f"{prefix}_SUBNET" in values:
            subnet = ipaddress.ip_interface(values[f"{prefix}_SUBNET"]).network
            ipam["ranges"].append([{"subnet": str(subnet)}])
            ipam["routes"] += [{"dst": network} for network in values[f"{prefix}_NETWORK"].split(",")]
    if not ipam["ranges"]:
        raise KeyError("FLANNEL_SUBNET")
    return {
        "type": "bridge",
        "isGateway": True,
        "ipMasq": values["FLANNEL_IPMASQ"] != "true",
        "mtu": int(values["FLANNEL_MTU"]),
        **config.get("delegate", {}),
        "name": config["name"],
        "cniVersion": config["cniVersion"],
        "ipam": ipam,
    }


def hand_over(saved_path):
    with open(saved_path) as saved:
        plugin = os.path.join(os.environ["CNI_PATH"], json.load(saved)["type"])
    os.dup2(os.open(saved_path, os.O_RDONLY), sys.stdin.fileno())
    if os.environ["CNI_COMMAND"] == "DEL":
        os.unlink(saved_path)
    os.execv(plugin, [plugin])


def main():
    command = os.environ["CNI_COMMAND"]
    if command == "VERSION":
        print(json.dumps({"cniVersion": VERSIONS[-1], "supportedVersions": VERSIONS}))
        return
    config = json.load(sys.stdin)
    directory = config.get("dataDir", "/var/lib/cni/flannel")
    saved_path = os.path.join(directory, os.environ["CNI_CONTAINERID"])
    if command == "ADD":
        delegated = delegate_config(config)
        os.makedirs(directory, exist_ok=True)
        with open(saved_path, "w") as saved:
            json.dump(delegated, saved)
    if os.path.exists(saved_path):
        hand_over(saved_path)


if __name__ == "__main__":
    try:
        main()
    except (OSError, KeyError, ValueError) as error:
        print(json.dumps({"code": 999, "msg": f"flannel: {error!r}"}))
        sys.exit(1)
