"""A mistyped address must not cut agents off from the API server. Nothing here opens a connection."""

import asyncio
import ssl

import pytest

from netready.commands.parser import parser
from netready.kube.client import NODES, Api
from netready.kube.credentials import Kubeconfig
from netready.kube.errors import ApiError
from netready.profiles.settings import ClusterSettings


def flag(url):
    return parser("netready").parse_args(["cleanup", f"--api-server={url}"]).api_server


# The chart hands the config's value to the flag, so the two must agree.
@pytest.mark.parametrize(
    "url",
    [
        "https://192.0.2.1:6443",
        "https://[2001:db8::1]:6443/",
        "https://api.invalid",
        "https://1st_api.invalid.:443",
        "HTTPS://API.INVALID",
    ],
)
def test_the_config_and_the_flag_take_a_good_address(url):
    assert ClusterSettings(api_server=url).configured_server == url.rstrip("/")
    assert flag(url) == url


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://api.invalid", "not an https:// URL"),
        ("api.invalid:6443", "not an https:// URL"),
        ("https://192.0.2.256:6443", "neither an IP address nor a host name"),
        ("https://192.0.2:6443", "neither an IP address nor a host name"),
        ("https://192.0.2.01", "neither an IP address nor a host name"),
        ("https://[2001:db8::g]", "neither an IP address nor a host name"),
        ("https://<host>:6443", "neither an IP address nor a host name"),
        ("https://api\u200b.invalid", "neither an IP address nor a host name"),
        ("https://api.invalid\n", "neither an IP address nor a host name"),
        ("https://:6443", "neither an IP address nor a host name"),
        ("https://api..invalid", "an empty or overlong part"),
        ("https://2001:db8::1", "in brackets"),
        ("https://api.invalid:64433x", "from 1 to 65535"),
        ("https://api.invalid:66443", "from 1 to 65535"),
        ("https://api.invalid:0", "from 1 to 65535"),
        ("https://api.invalid:6443/api", "only a host and a port"),
        ("https://api.invalid?timeout=5s", "only a host and a port"),
        ("https://admin:hunter2@api.invalid", "only a host and a port"),
    ],
)
def test_the_config_and_the_flag_refuse_a_bad_address(url, cause, capsys):
    with pytest.raises(ValueError, match=f"apiServer: .*{cause}") as refused:
        ClusterSettings(api_server=url)
    with pytest.raises(SystemExit, match="2"):
        flag(url)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert "hunter2" not in line + str(refused.value)


def test_an_address_that_cannot_be_tried_gives_way_to_the_next():
    credentials = Kubeconfig("/absent")
    credentials.server, credentials.tls = "https://192.0.2.1:66443", ssl.create_default_context()

    async def server_after_one_try():
        async with Api(credentials) as api:
            api.learned = ["https://192.0.2.2:6443"]
            with pytest.raises(ApiError, match="66443: not a valid URL: Port out of range"):
                await api.get(NODES)
            return api.server

    assert asyncio.run(server_after_one_try()) == "https://192.0.2.2:6443"
