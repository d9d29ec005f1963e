"""Odd answers from daemons, and what the built-in profiles make of them."""

import asyncio
import json
from pathlib import Path

import pytest

import netready
from netready.host import sockets
from netready.model import Node
from netready.testing import FakeHost, Reply, run_profile
from netready.util.timetext import timestamp

PROFILES = Path(netready.__file__).with_name("profiles") / "builtin"
ENIS = "http://127.0.0.1:61679/v1/enis"
LONG_AGO = "2020-01-01T00:00:00.123456789Z"


def results(profile, plugin, replies, **more):
    config = json.dumps({"cniVersion": "0.3.1", "name": "net", "plugins": [plugin]})
    host = FakeHost(files={"/etc/cni/net.d/10-net.conflist": config}, replies=replies, **more)
    return run_profile(PROFILES / f"{profile}.yaml", host)


def aws(reply):
    return results("aws-vpc", {"type": "aws-cni"}, {"127.0.0.1:50051": Reply(), ENIS: reply})


def full_pool(*times):
    cidr = {"IPAddresses": {str(number): {"AssignedTime": time} for number, time in enumerate(times)}}
    enis = {"eni-1": {"AvailableIPv4Cidrs": {"a": cidr, "b": {"IPAddresses": None}}}, "eni-2": {}}
    return {"TotalIPs": 2, "AssignedIPs": 2, "ENIs": enis}


@pytest.mark.parametrize(
    ("answer", "grade"),
    [
        pytest.param(full_pool(LONG_AGO), "fail", id="before network cards"),
        pytest.param({"0": full_pool(LONG_AGO), "1": full_pool() | {"TotalIPs": 9}}, "fail", id="first card"),
        pytest.param(full_pool(LONG_AGO, timestamp(4e9)), "pass", id="the latest counts"),
        pytest.param(full_pool("0001-01-01T00:00:00Z"), "pass", id="Go's zero time"),
        pytest.param(full_pool(), "pass", id="no times"),
        pytest.param(full_pool("yesterday"), "skipped", id="not a time"),
    ],
)
def test_a_full_pool_fails_only_if_ipamd_says_since_when(answer, grade):
    assert aws(Reply(status=200, body=json.dumps(answer)))["pool-growth"].grade == grade


@pytest.mark.parametrize(("error", "grade"), [("connection refused", "skipped"), ("timed out", "warn")])
def test_an_endpoint_that_hangs_is_not_taken_for_one_that_is_off(error, grade):
    assert aws(Reply(error=error))["introspection"].grade == grade


def test_a_health_port_on_an_address_behind_nat_is_left_alone():
    replies = {"/run/openvswitch/kube-ovn-daemon.sock": Reply()}
    found = results("kube-ovn", {"type": "kube-ovn"}, replies, node=Node("n1", addresses=("192.0.2.1",)))
    assert (found["health"].grade, found["health"].reason) == ("skipped", "TargetNotAllowed")


def test_a_grpc_server_that_hangs_up_has_not_answered(tmp_path):
    async def hang_up(reader, writer):
        await reader.read(4096)
        writer.close()

    async def ask(path):
        async with await asyncio.start_unix_server(hang_up, path):
            return await sockets.connect(path, 30, grpc=True)

    assert asyncio.run(ask(str(tmp_path / "s"))).error == "connection reset by peer"
