"""From each kubeconfig, netready must be the user that the real kubectl is, and go the way that it goes."""

import asyncio
import base64
import contextlib
import json
import os
import pty
import shlex
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import yaml

from integration.laptop import V1BETA1, Laptop, credential, data_of, who
from lab import sandbox, tools
from lab.agent import NETREADY
from lab.process import Process, free_ports, run
from lab.relays import Relay, certificate

ALICE, BOB = (f"system:serviceaccount:netready:{name}" for name in ("alice", "bob"))
LEAF = "basicConstraints=critical,CA:FALSE"
NO_CA = {"certificate-authority": None}
# A name that only the proxies know.
BEHIND = {"server": "https://api.cluster.invalid:6443", "tls-server-name": "kubernetes.default.svc"}
# Teleport puts a cluster's name, in hex, into the first label. DNS would allow only 63 bytes.
LONG_LABEL = "6b" * 50
LONG_AGO = "2001-01-01T00:00:00Z"
CASES = {}


@pytest.fixture(scope="module")
def site(shared_lab):
    plane, folder = shared_lab.control_plane, sandbox.scratch()
    own = plane.ca_file, plane.key_file
    root = certificate(folder, "root", "/CN=root")
    middle = certificate(folder, "middle", "/CN=middle", root)
    leaf = certificate(folder, "leaf", "/CN=leaf", middle, [LEAF, f"subjectAltName=IP:{plane.addresses[4]}"])
    wildcard = certificate(
        folder, "wildcard", "/CN=wildcard", middle, [LEAF, "subjectAltName=DNS:*.kube.test"]
    )
    relays = {
        "teleport": Relay(plane, "front", wildcard),
        "http": Relay(plane, "connect"),
        "guarded": Relay(plane, "connect", login="me:p@ss"),
        "https": Relay(plane, "connect", own),
        "socks": Relay(plane, "socks5"),
        "guarded_socks": Relay(plane, "socks5", login="me:p@ss"),
        "front": Relay(plane, "front", leaf),
    }
    yield SimpleNamespace(
        plane=plane,
        host=str(plane.addresses[4]),
        admin={"token": plane.tokens["admin"]},
        alice=shared_lab.accounts.issue_token("alice"),
        bob=shared_lab.accounts.issue_token("bob"),
        carol=certificate(folder, "carol", "/O=ops/CN=carol", own, [LEAF]),
        root=root[0],
        middle=middle[0],
        relays=relays,
        **relays,
    )
    for relay in relays.values():
        relay.close()


@pytest.fixture
def laptop(site):
    return Laptop(site.plane)


def case(user=None, via=None, refused=None):
    """`user` is who both must be, and `via` the relay that both must take. Else both must fail."""

    def register(arrange):
        CASES[arrange.__name__] = arrange, user, via, refused

    return register


def several(laptop, *files):
    laptop.environment["KUBECONFIG"] = os.pathsep.join(map(str, files))


@case(ALICE)
def the_first_files_context(laptop, site):
    other = {"server": f"https://{site.front.address}", "certificate-authority": str(site.middle)}
    first = laptop.configure({"token": site.alice}, file="1")
    several(laptop, "", "absent", first, laptop.configure({"token": site.bob}, other, file="2", name="b"))


@case(BOB)
def the_first_file_that_has_a_context(laptop, site):
    first = laptop.configure({"token": site.alice}, file="1", **{"current-context": ""})
    several(
        laptop, laptop.write("empty", ""), first, laptop.configure({"token": site.bob}, file="2", name="b")
    )


@case("admin")
def an_entry_is_taken_whole_from_the_first_file(laptop, site):
    second = laptop.configure(
        {"token": site.bob, "as": "x"}, {"proxy-url": f"http://{site.http.address}"}, "2"
    )
    several(laptop, laptop.configure(site.admin, file="1"), second)


@case(ALICE)
def paths_start_at_the_file_that_holds_them(laptop, site):
    laptop.write("x/ca", site.plane.ca_file.read_text())
    laptop.write("y/token", f"{site.alice}\r\n")
    first = laptop.configure({}, {"certificate-authority": "ca"}, "x/config", users=None)
    several(laptop, first, laptop.configure({"tokenFile": "token"}, file="y/config"))


@case(BOB)
def the_kubeconfig_flag_hides_the_variable(laptop, site):
    several(laptop, laptop.configure({"token": site.alice}))
    laptop.flags = [f"--kubeconfig={laptop.configure({'token': site.bob}, file='other')}"]


@case(BOB, "http")
def the_user_and_cluster_flags(laptop, site):
    second = laptop.configure(
        {"token": site.bob}, {"proxy-url": f"http://{site.http.address}"}, "2", name="b"
    )
    several(laptop, laptop.configure({"token": site.alice}), second)
    laptop.flags = ["--user=b", "--cluster=b"]


@case(BOB)
def flags_alone(laptop, site):
    laptop.flags = [
        f"--token={site.bob}",
        "-s",
        site.plane.url,
        f"--certificate-authority={site.plane.ca_file}",
    ]


@case(ALICE)
def not_verifying(laptop, site):
    laptop.configure({"token": site.alice}, {"certificate-authority": str(site.root)})
    laptop.flags = ["--insecure-skip-tls-verify=true", "--request-timeout=30s"]


@case(ALICE)
def saved_on_windows(laptop, site):
    text = yaml.safe_dump(laptop.document({"token": site.alice, "unknown": 1}))
    laptop.write(".kube/config", text.replace("\n", "\r\n").encode("utf-16"))


@case(ALICE)
def json_with_tabs_and_a_bom(laptop, site):
    laptop.write(".kube/config", "\ufeff" + json.dumps(laptop.document({"token": site.alice}), indent="\t"))


@case(BOB)
def a_token_file_beats_a_token(laptop, site):
    laptop.configure({"token": site.alice, "tokenFile": str(laptop.write("token", site.bob))})


@case("carol")
def a_client_certificate_as_data(laptop, site):
    user = {"client-certificate-data": data_of(site.carol[0]), "client-key-data": data_of(site.carol[1])}
    commented = laptop.write("ca", "# Zürich\n" + site.plane.ca_file.read_text())
    laptop.configure(user, NO_CA | {"certificate-authority-data": data_of(commented)})


@case("carol")
def a_client_certificate_by_flags(laptop, site):
    laptop.configure({"client-certificate": "absent", "client-key": "absent"})
    laptop.flags = [f"--client-certificate={site.carol[0]}", f"--client-key={site.carol[1]}"]


@case("dave")
def impersonation(laptop, site):
    extra = {"acme.com/reason": ["one", "two"]}
    laptop.configure(
        site.admin | {"as": "dave", "as-uid": "7", "as-groups": ["one", "two"], "as-user-extra": extra}
    )


@case("erin")
def impersonation_by_flags_on_both_sides_of_the_command(laptop, site):
    laptop.configure(site.admin | {"as": "dave", "as-groups": ["x"]})
    laptop.flags = ["--as-group=y", "--as", "erin", "--as-group=z", "--as-uid=8"]


@case(ALICE, "front")
def an_intermediate_authority(laptop, site):
    front = {"server": f"https://{site.front.address}/", "certificate-authority": str(site.middle)}
    laptop.configure({"token": site.alice}, front)


def proxy_case(name, via, variables=(), cluster=()):
    def arrange(laptop, site):
        words = {key: relay.address for key, relay in site.relays.items()} | {"host": site.host}
        laptop.environment |= {key: value.format(**words) for key, value in dict(variables).items()}
        laptop.configure(
            {"token": site.alice}, {key: value.format(**words) for key, value in dict(cluster).items()}
        )

    CASES[name] = arrange, ALICE, via, None


PROXIED = {"HTTPS_PROXY": "http://{http}"}
proxy_case("HTTPS_PROXY", "http", PROXIED | {"https_proxy": "socks5://{socks}", "NO_PROXY": "a,{host}:1"})
proxy_case("https_proxy_with_no_scheme", "http", {"https_proxy": "{http}"}, BEHIND)
proxy_case("other_variables_do_not_count", None, {"HTTP_PROXY": "{http}", "ALL_PROXY": "{http}"})
proxy_case("NO_PROXY_by_address", None, PROXIED | {"NO_PROXY": "a, {host}"})
proxy_case("no_proxy_by_range", None, PROXIED | {"no_proxy": "172.16.0.0/12"})
proxy_case(
    "NO_PROXY_of_part_of_a_name", "http", PROXIED | {"NO_PROXY": "ster.invalid,.api.cluster.invalid"}, BEHIND
)
proxy_case("a_proxy_with_a_password", "guarded", {"HTTPS_PROXY": "http://me:p%40ss@{guarded}"})
proxy_case("a_proxy_with_tls", "https", cluster={"proxy-url": "https://{https}"})
proxy_case(
    "proxy_url_beats_the_variables", "socks", PROXIED | {"NO_PROXY": "*"}, {"proxy-url": "socks5://{socks}"}
)
proxy_case(
    "socks_looks_the_name_up", "guarded_socks", {"HTTPS_PROXY": "socks5://me:p%40ss@{guarded_socks}"}, BEHIND
)


@case(ALICE)
def a_plugin_with_a_relative_path(laptop, site):
    laptop.configure(laptop.printing(credential(token=site.alice), env=None, args=None))


@case(BOB)
def a_plugin_on_the_path_with_arguments(laptop, site):
    laptop.environment["PATH"] += f":{laptop.home}/.kube/bin"
    before, after = credential(V1BETA1, token=site.bob).split(" ", 1)
    given = {"args": [before], "env": [{"name": "REST", "value": after}]}
    laptop.configure(
        laptop.plugin(
            'echo "$1" "$REST"',
            command="login-a",
            file=".kube/bin/login-a",
            apiVersion=V1BETA1,
            interactiveMode=None,
            **given,
        )
    )


@case("carol")
def a_plugin_that_gives_a_certificate(laptop, site):
    certificate, key = (path.read_text() for path in site.carol)
    laptop.configure(laptop.printing(credential(clientCertificateData=certificate, clientKeyData=key)))


@case(BOB)
def a_token_beats_a_plugin(laptop, site):
    laptop.configure(laptop.printing(credential(token=site.alice)))
    laptop.flags = [f"--token={site.bob}"]


@case(ALICE)
def an_id_token(laptop, site):
    config = {"id-token": site.alice, "client-id": "a", "idp-issuer-url": "https://issuer.invalid"}
    laptop.configure({"auth-provider": {"name": "oidc", "config": config}})


def behind_teleport(site):
    return {"server": f"https://{site.teleport.address}", "certificate-authority": str(site.middle)}


@case("admin", "teleport")
def a_server_name_with_a_long_label(laptop, site):
    laptop.configure(site.admin, behind_teleport(site) | {"tls-server-name": f"{LONG_LABEL}.kube.test"})


@case("admin", "teleport")
def a_server_name_with_a_long_label_by_flag(laptop, site):
    laptop.configure(site.admin, behind_teleport(site))
    laptop.flags = [f"--tls-server-name={LONG_LABEL}.kube.test"]


@case("admin", "teleport")
def a_server_name_with_the_longest_label_of_dns(laptop, site):
    laptop.configure(site.admin, behind_teleport(site) | {"tls-server-name": f"{LONG_LABEL[:63]}.kube.test"})


@case("admin", "socks")
def a_server_name_with_a_long_label_through_socks(laptop, site):
    cluster = {"tls-server-name": f"{LONG_LABEL}.kube.test", "proxy-url": f"socks5://{site.socks.address}"}
    laptop.configure(site.admin, cluster | NO_CA | {"insecure-skip-tls-verify": True})


def refusal(cause, user=None, cluster=None, flags=(), **more):
    def arrange(laptop, site):
        laptop.flags = list(flags)
        given = user(laptop, site) if callable(user) else site.admin | (user or {})
        laptop.configure(given, cluster(site) if callable(cluster) else cluster, **more)

    CASES[f"refused: {cause}"] = arrange, None, None, cause


refusal("no context named b", flags=["--context=b"])
refusal("no user named b", flags=["--user=b"])
refusal("no user named a", users=[])
refusal("two users are named a", users=[{"name": "a", "user": {}}] * 2)
refusal("name a user too", flags=["--as-group=x"])
refusal("cannot impersonate", lambda _, site: {"token": site.alice, "as": "admin"})
refusal("both a token and a username", {"username": "a"})
refusal("tokenFile /absent", lambda *_: {"tokenFile": "/absent"})
refusal("no client-key", {"client-certificate-data": "bm8="})
refusal("both a certificate authority and insecure", cluster={"insecure-skip-tls-verify": True})
refusal("certificate-authority /absent", cluster={"certificate-authority": "/absent"})
refusal("verify failed", cluster=lambda site: {"certificate-authority": str(site.root)})
refusal(
    "Hostname mismatch",
    cluster=lambda site: {"tls-server-name": "b", "proxy-url": f"socks5://{site.socks.address}"},
)
refusal(
    "not valid for '6b6b",
    cluster=lambda site: behind_teleport(site) | {"tls-server-name": f"{LONG_LABEL}.other.test"},
)
refusal("proxy-url is not", cluster=lambda site: {"proxy-url": f"socks4://me:hunter2@{site.socks.address}"})
refusal(
    "the proxy answers 407", cluster=lambda site: {"proxy-url": f"http://me:hunter2@{site.guarded.address}"}
)
refusal(
    "the SOCKS proxy fails",
    cluster=lambda site: {"proxy-url": f"socks5://me:hunter2@{site.guarded_socks.address}"},
)
refusal("azure is not supported", lambda *_: {"auth-provider": {"name": "azure"}})
refusal("use gke-gcloud-auth-plugin", lambda *_: {"auth-provider": {"name": "gcp"}})
refusal("exited with code 3", lambda laptop, _: laptop.plugin("exit 3"))
refusal("not an ExecCredential", lambda laptop, _: laptop.printing("hunter2"))
refusal("it answers in", lambda laptop, site: laptop.printing(credential(V1BETA1, token=site.alice)))
refusal("not a terminal", lambda laptop, _: laptop.plugin("", interactiveMode="Always"))
refusal(
    "brew install it", lambda laptop, _: laptop.plugin("", command="absent", installHint="brew install it")
)


def ways_taken(site):
    taken = {name: set(relay.asked) for name, relay in site.relays.items() if relay.asked}
    for relay in site.relays.values():
        relay.asked.clear()
    return taken


@pytest.mark.parametrize("name", CASES)
def test_the_same_user_by_the_same_way(site, laptop, name):
    arrange, user, via, refused = CASES[name]
    arrange(laptop, site)
    ways_taken(site)
    theirs, their_way = laptop.kubectl(), ways_taken(site)
    ours, our_way = laptop.netready(), ways_taken(site)
    if refused:
        assert theirs is None
        assert refused in ours
        assert "hunter2" not in ours
    else:
        assert (ours, our_way) == (theirs, their_way)
        assert (ours["username"], list(our_way)) == (user, [via] if via else [])


def test_no_token_goes_to_a_plain_http_server(site, laptop):
    (port,) = free_ports(1)
    command = [tools.path("kubectl"), f"--kubeconfig={site.plane.kubeconfig}", "proxy", f"--port={port}"]
    proxy = Process(command, laptop.home / "log", env=laptop.environment)
    try:
        proxy.wait_until(lambda: "Starting" in proxy.log(), "kubectl proxy")
        laptop.configure({"token": site.alice}, NO_CA | {"server": f"http://127.0.0.1:{port}"})
        assert laptop.netready()["username"] == laptop.kubectl()["username"] == "admin"
    finally:
        proxy.stop()


def test_a_plugin_is_told_the_same(site, laptop):
    script = f'echo "$KUBERNETES_EXEC_INFO" >> told; echo {shlex.quote(credential(token=site.alice))}'
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    laptop.configure(laptop.plugin(script, provideClusterInfo=True), {"extensions": [extension]})
    assert laptop.kubectl() == laptop.netready()
    theirs, ours = map(json.loads, filter(None, (laptop.home / "told").read_text().splitlines()))
    assert ours == theirs


def test_a_plugin_may_prompt(site, laptop):
    answer = shlex.quote(credential(token="%s"))
    laptop.configure(
        laptop.plugin(f'echo Password: >&2; read it; printf {answer} "$it"', interactiveMode="Always")
    )
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{site.admin['token']}\n".encode())
        ended = run(NETREADY, "cleanup", "--as", "dave", env=laptop.environment, stdin=terminal, check=False)
    finally:
        os.close(keyboard)
        os.close(terminal)
    prompt, named, *_, refused = ended.stderr.splitlines()
    assert (prompt, named) == ("Password:", f"netready: context a, server {site.plane.url}, as dave")
    assert 'User "dave" cannot' in refused


@pytest.mark.parametrize("expires", [False, True])
def test_a_plugin_runs_once_more_for_many_requests(site, laptop, expires):
    first = (
        credential(token=site.alice, expirationTimestamp=LONG_AGO) if expires else credential(token="revoked")
    )
    first, later = shlex.quote(first), shlex.quote(credential(token=site.bob))
    laptop.configure(laptop.plugin(f"if [ -e runs ]; then echo {later}; else echo {first}; fi; echo >> runs"))

    async def many(api):
        # Switching contexts in another terminal must not move this command.
        laptop.configure(site.admin, name="b")
        return {user["username"] for user in await asyncio.gather(*(who(api) for _ in range(20)))}

    assert laptop.within(many) == {BOB}
    assert (laptop.home / "runs").read_text() == "\n\n"


@contextlib.contextmanager
def issuer(site, tokens):
    """It takes each refresh token once, and gives the next."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"token_endpoint": f"{url}/token"})

        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            if form["refresh_token"] != tokens[:1]:
                return self.answer(400, {})
            tokens.pop(0)
            return self.answer(200, {"access_token": "a", "id_token": site.bob, "refresh_token": tokens[0]})

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(json.dumps(body))))
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer((site.host, 0), Handler) as server:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(site.plane.ca_file, site.plane.key_file)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"https://{site.host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield url
        server.shutdown()


def test_a_renewed_id_token_leaves_kubectl_able_to_renew(site, laptop):
    expired = "e30." + base64.urlsafe_b64encode(b'{"exp":1234}').decode() + ".e30"

    def store(**config):
        path = laptop.home / ".kube/config"
        document = yaml.safe_load(path.read_text())
        document["users"][0]["user"]["auth-provider"]["config"] |= {"id-token": expired, **config}
        path.write_text(yaml.safe_dump(document))

    tokens = ["1st", "2nd", "3rd"]
    with issuer(site, tokens) as url:
        config = {"client-id": "a", "idp-issuer-url": url, "refresh-token": "1st"}
        laptop.configure({"auth-provider": {"name": "oidc", "config": config}})
        # With no CA of its own, the issuer is checked against the system's CAs.
        store()
        assert "verify failed" in laptop.netready()
        store(**{"idp-certificate-authority": str(site.root)})
        assert "verify failed" in laptop.netready()
        store(**{"idp-certificate-authority": str(site.plane.ca_file)})
        assert laptop.netready()["username"] == BOB
        store()
        assert laptop.kubectl()["username"] == BOB
        assert tokens == ["3rd"]
        store(**{"refresh-token": "1st"})
        assert "log in again" in laptop.netready()


def test_the_agent_trusts_an_intermediate_authority_and_takes_no_proxy(site, lab, node):
    agent = lab.agent(node, port=site.front.port, environment={"HTTPS_PROXY": site.http.address})
    (agent.directory / "run/secrets/kubernetes.io/serviceaccount/ca.crt").write_text(site.middle.read_text())
    ways_taken(site)
    agent.start().wait_until_ready()
    assert list(ways_taken(site)) == ["front"]
