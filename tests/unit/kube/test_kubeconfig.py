"""What needs no cluster. tests/integration/test_like_kubectl.py compares the rest with kubectl."""

import asyncio
import base64
import errno
import json
import resource
import subprocess
import sys
from types import SimpleNamespace

import pytest
from aiohttp import test_utils, web

from netready.commands import main
from netready.commands.parser import parser
from netready.commands.shared import cluster
from netready.kube import credentials
from netready.kube.kubeconfig import document
from netready.kube.kubeconfig.proxies import proxy_for
from netready.util.errors import UserError
from unit.commands.test_odd_commands import kubeconfig, loaded
from unit.support import put

V1 = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERC", "KUBERNETES_SERVICE_HOST", "NO_PROXY", "no_proxy", "NODE_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "localhost", True),
        ("", "[::1]", True),
        ("", "127.0.0.2", True),
        ("*", "a.example.com", True),
        ("Example.com", "example.com", True),
        ("example.com", "a.example.com", True),
        ("example.com", "anexample.com", False),
        (".example.com", "example.com", False),
        ("*.example.com", "a.example.com", True),
        ("example.com:443", "example.com", True),
        ("example.com:443", "example.com:6443", False),
        ("[fd00::1]:6443", "[fd00:0::1]:6443", True),
        ("fd00::1", "[fd00::1]", True),
        ("fd00::/8, 10.0.0.1/8", "10.1.2.3", True),
        ("10.0.0.0/8,bad/range,,:443", "example.com", False),
        ("0.1", "10.0.0.1", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{host}", "") == (None if direct else "http://proxy.invalid:3128")


@pytest.mark.parametrize(
    ("preferences", "allowed"),
    [
        ("aliases: []", True),
        ("credentialPluginPolicy: DenyAll", False),
        ("{credentialPluginPolicy: Allowlist, credentialPluginAllowlist: [{command: sh}]}", False),
        ("{credentialPluginPolicy: Allowlist, credentialPluginAllowlist: [{command: echo}]}", True),
    ],
)
def test_a_kuberc_limits_the_plugins(tmp_path, preferences, allowed):
    put(tmp_path, ".kube/kuberc", preferences)
    answer = json.dumps({"apiVersion": V1, "status": {"token": "abc"}})
    content = kubeconfig(exec={"apiVersion": V1, "command": "echo", "args": [answer]})
    if allowed:
        assert loaded(tmp_path, content).authorization() == "Bearer abc"
    else:
        with pytest.raises(UserError, match="credentialPluginPolicy"):
            loaded(tmp_path, content)


def test_a_username_and_password(tmp_path):
    assert loaded(tmp_path, kubeconfig(username="a", password="b")).authorization() == "Basic YTpi"


def jwt(expiry):
    return "e30." + base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode() + ".e30"


RENEWED = jwt(2**33)


@pytest.fixture
def renewal(tmp_path):
    """A linked kubeconfig whose ID token has expired, and an issuer that takes a client named in the form."""
    real, link = tmp_path / "real/config", tmp_path / "config"
    state = SimpleNamespace(real=real, link=link, spent=[], on_renewal=lambda: None)

    async def discovery(request):
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def token(request):
        form = await request.post()
        if form.get("client_id") != "a":
            raise web.HTTPUnauthorized
        state.spent.append(form["refresh_token"])
        state.on_renewal()
        return web.json_response({"id_token": RENEWED})

    async def log_in():
        app = web.Application()
        app.add_routes([web.get("/.well-known/openid-configuration", discovery), web.post("/token", token)])
        async with test_utils.TestServer(app) as issuer:
            config = {"id-token": jwt(1), "refresh-token": "1st", "client-id": "a"}
            config["idp-issuer-url"] = str(issuer.make_url("/"))
            state.before = kubeconfig(**{"auth-provider": {"name": "oidc", "config": config}})
            put(tmp_path, "real/config", state.before).chmod(0o640)
            link.symlink_to(real)
            login = credentials.Kubeconfig(str(link))
            await login.load()
            return login.authorization()

    state.log_in = lambda: asyncio.run(log_in())
    yield state
    assert {path for path in tmp_path.rglob("*") if not path.is_dir()} == {real, link}


def test_a_renewed_token_is_saved_through_a_link_with_the_files_mode(renewal):
    assert renewal.log_in() == f"Bearer {RENEWED}"
    saved = document.merge([str(renewal.real)]).users["a"].auth_provider.config
    assert (saved["id-token"], saved["refresh-token"]) == (RENEWED, "1st")
    assert renewal.link.is_symlink()
    assert renewal.real.stat().st_mode & 0o777 == 0o640


def test_a_write_that_stops_halfway_leaves_the_kubeconfig_whole(renewal):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    renewal.on_renewal = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    with pytest.raises(UserError, match=r"could not be stored.*too large"):
        try:
            renewal.log_in()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert renewal.real.read_text() == renewal.before


def test_no_refresh_token_is_spent_if_the_kubeconfig_cannot_be_replaced(renewal, monkeypatch):
    def as_on_a_mount_point(source, target):
        raise OSError(errno.EBUSY, "Device or resource busy", source, None, target)

    monkeypatch.setattr("os.replace", as_on_a_mount_point)
    with pytest.raises(UserError, match=r"could not be stored: .*real/config: Device or resource busy"):
        renewal.log_in()
    assert renewal.spent == []


def test_the_agent_takes_up_a_rotated_kubeconfig(tmp_path):
    held = loaded(tmp_path, kubeconfig(token="old"))
    put(tmp_path, "kubeconfig", kubeconfig(token="new"))
    asyncio.run(held.load(refused=True))
    assert held.authorization() == "Bearer new"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--as a check", "--as needs --kubeconfig"),
        ("--context a snapshot", "--context needs --kubeconfig"),
        ("--token a run --node-name a", "--token needs --kubeconfig"),
        ("status --as a", "--as needs node/NAME"),
        ("status a --listen 127.0.0.1:1", "--listen is for this machine"),
        ("snapshot a --host-root /", "--host-root is for this machine"),
        ("cleanup --context a", "--context needs a kubeconfig"),
        ("cleanup --token a", "--token needs a kubeconfig"),
    ],
)
def test_a_flag_is_refused_where_it_would_be_dropped(monkeypatch, capsys, words, message):
    monkeypatch.setattr(credentials.InCluster, "available", staticmethod(lambda: True))
    monkeypatch.setattr("netready.util.logs.configure", lambda *_: None)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_a_pods_service_account_can_impersonate(monkeypatch):
    monkeypatch.setattr(credentials.InCluster, "available", staticmethod(lambda: True))
    chosen = cluster._credentials(parser("netready").parse_args(["nodes", "--as=a", "--as-group=b"]))
    assert chosen.headers == [("Impersonate-User", "a"), ("Impersonate-Group", "b")]


def test_an_unset_variable_is_not_the_users_own_rights(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["cleanup", "--as", ""])
    assert "must not be empty" in capsys.readouterr().err


def test_the_daemon_imports_nothing_that_only_a_laptop_needs():
    command = [
        sys.executable,
        "-c",
        "import sys, netready.commands.run, netready.daemon.agent; print(*sys.modules)",
    ]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    unwanted = ("kubernetes", "python_socks", "netready.kube.kubeconfig", "netready.kube.portforward")
    assert "netready.kube.client" in modules
    assert [name for name in modules if name.startswith((*unwanted, "netready.replay.snapshot"))] == []


def nested_aliases(level="[ALIASES]"):
    lines = (f"a{n + 1}: &a{n + 1} " + level.replace("ALIASES", ",".join([f"*a{n}"] * 9)) for n in range(12))
    return "\n".join(("a0: &a0 {x: y}", *lines))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (nested_aliases(), "more values than the limit of 250000, counting aliases"),
        (nested_aliases("{<<: [ALIASES]}"), "more values than the limit"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 400}]", "larger than the limit"),
        ("users: &a [*a]", "inside its own anchor"),
        ("users: " + "[" * 200_000, "nested deeper|nesting depth"),
    ],
    ids=["lists", "merges", "text", "circle", "depth"],
)
def test_a_kubeconfig_that_expands_past_the_limits_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"^kubeconfig .*({cause})"):
        loaded(tmp_path, content)


def test_a_kubeconfig_of_many_clusters_may_share_values_by_aliases(tmp_path):
    users = "".join(f"- {{name: u{n}, user: {{<<: *login, as: u{n}}}}}\n" for n in range(3000))
    text = f"users:\n- {{name: first, user: &login {{token: {'t' * 1000}}}}}\n{users}---\n[broken"
    assert document.merge([str(put(tmp_path, "kubeconfig", text))]).users["u2999"].token == "t" * 1000


@pytest.mark.parametrize("command", [["validate"], ["test", "flannel"], ["check", "--config"]], ids=" ".join)
def test_nested_aliases_are_refused_in_the_other_files_too(tmp_path, capsys, command):
    assert main([*command, str(put(tmp_path, "values.yaml", nested_aliases()))]) != 0
    assert "counting aliases" in "".join(capsys.readouterr())
