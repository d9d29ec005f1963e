"""The API server's addresses, from the EndpointSlice to the client that reads the mounted ConfigMap."""

import random

from netready.controller import api_servers as duty
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.kube import api_servers
from netready.policy.damping import Now

URLS = {
    "192.0.2.1": "https://192.0.2.1:6443",
    "192.0.2.2": "https://192.0.2.2:6443",
    "2001:db8::1": "https://[2001:db8::1]:6443",
}
BAD = ["example.com", "0.0.0.0", "fe80::1%eth0", "192.0.2.9/x", "a@192.0.2.9", ""]


def writes(ips, data):
    found = {"ports": [{"port": 6443}], "endpoints": [{"addresses": [ip]} for ip in ips]}
    fleet = Fleet(Now(0, 0), api_server_slices=[found], api_server_maps=[{"data": data}])
    plan = FleetPlan(fleet)
    duty.decide(fleet, plan)
    return [addresses for _, addresses in plan.api_servers]


def test_clients_get_the_last_valid_addresses_and_nothing_is_written_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("NETREADY_API_SERVERS", str(tmp_path))
    (tmp_path / "seed").write_text(
        "192.0.2.7:443 192.0.2.8:0 192.0.2.8:70000 2001:db8::8:443 [192.0.2.8]:443"
    )
    chance, data, expected = random.Random(1), {}, {"https://192.0.2.7:443"}
    for _ in range(200):
        assert set(api_servers.mounted_urls()) == expected
        ips = chance.sample([*URLS, *BAD], chance.randrange(5))
        for addresses in writes(ips, data):
            data = {"addresses": addresses}
            (tmp_path / "addresses").write_text(data["addresses"])
        expected = {URLS[ip] for ip in ips if ip in URLS} or expected
        assert not writes(ips[::-1], data)
