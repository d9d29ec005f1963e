"""A stand-in for Calico's plugin: a routed veth for each pod, with proxy ARP for its gateway.

Addresses come from the real host-local, out of the ranges that the lab leaves in RANGES.
"""

import json
import os
import subprocess
import sys

RANGES = "/var/lib/calico/lab-ranges.json"


def host_local(config):
    with open(RANGES) as ranges:
        asked = {**config, "ipam": {"type": "host-local", "ranges": json.load(ranges)}}
    binary = os.path.join(os.environ["CNI_PATH"], "host-local")
    return subprocess.run(binary, input=json.dumps(asked), text=True, capture_output=True, check=True).stdout


def ip(commands, *prefix):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def add(config, link):
    os.stat("/var/lib/calico/nodename")
    netns, result = os.environ["CNI_NETNS"], host_local(config)
    outside, inside = [], ["link set eth0 up"]
    for entry in json.loads(result)["ips"]:
        address = entry["address"].partition("/")[0]
        outside.append(f"route replace {address} dev {link}")
        inside.append(f"address add {address} dev eth0")
        if ":" in address:
            outside.append(f"address add fe80::1/64 dev {link}")
            inside.append("route add ::/0 via fe80::1 dev eth0")
        else:
            inside += ["route add 169.254.1.1 dev eth0", "route add default via 169.254.1.1"]
    ip([f"link add {link} up type veth peer name eth0 netns {netns}"])
    ip(inside, "nsenter", f"--net={netns}")
    ip(outside)
    for name, value in (("conf/%s/proxy_arp", 1), ("conf/%s/forwarding", 1), ("neigh/%s/proxy_delay", 0)):
        with open(f"/proc/sys/net/ipv4/{name % link}", "w") as sysctl:
            sysctl.write(str(value))
    print(result)


def main():
    command = os.environ["CNI_COMMAND"]
    if command == "VERSION":
        print(json.dumps({"cniVersion": "1.0.0", "supportedVersions": ["0.3.1", "1.0.0"]}))
        return
    config, link = json.load(sys.stdin), f"cali{os.environ['CNI_CONTAINERID'][:11]}"
    if command == "ADD":
        add(config, link)
    else:
        host_local(config)
        ip([f"link delete {link}"])


if __name__ == "__main__":
    main()
