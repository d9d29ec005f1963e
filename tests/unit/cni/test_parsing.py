"""One config file, read as libcni reads it."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netready.cni import conflist, gojson
from netready.cni.chain import Call
from netready.cni.gojson import Invalid
from netready.host.facts import Unreadable
from netready.probes.cni.config import check_call
from netready.testing import FakeHost
from unit.support import host_for, put

LIBCNIS = OLD, MIDDLE, NEW = (1, 1), (1, 2), (1, 3)
DIR = "/etc/cni/net.d"


def load(content, libcni=NEW, name="a.conflist", files=None):
    text = content if isinstance(content, str) else json.dumps(content)
    host = FakeHost(files={f"{DIR}/{path}": body for path, body in {name: text, **(files or {})}.items()})
    return conflist.load(host, f"{DIR}/{name}", libcni)


def accepted_by(content, **options):
    versions = []
    for libcni in LIBCNIS:
        with contextlib.suppress(Invalid):
            load(content, libcni, **options)
            versions.append(libcni)
    return tuple(versions)


def network(plugin=None, **top):
    return {"name": "n", "plugins": [{"type": "a"} | (plugin or {})]} | top


def holding(raw):
    return '{"name": "n", "plugins": [{"type": "a"}], "x": ' + raw + "}"


def types(loaded):
    return [plugin.type for plugin in loaded.plugins]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "empty"),
        ("\ufeff" + holding("1"), "byte order mark"),
        (holding("1").encode("utf-16").decode(errors="surrogateescape"), "UTF-16"),
        (holding("1") + "x", "Extra data"),
        (holding("1") + "\f", "Extra data"),
        (holding("1,"), "not JSON"),
        (holding("1 // why"), "no comments"),
        (holding('"\t"'), "control character"),
        (holding("NaN"), "not a number"),
        (holding("-Infinity"), "not a number"),
        (holding("1e999"), "not a number"),
        (holding("9" * 5000), "not a number"),
        pytest.param(holding("[" * 10_000 + "]" * 10_000), "nested deeper", id="deep"),
        ([], "JSON object"),
        ({"Name": "n", "plugins": [{"type": "a"}]}, "Name must be written name"),
        ({"name": "n", "Plugins": [{"type": "a"}]}, "Plugins must be written plugins"),
        (network(name=None), "name must be a string"),
        (network(cniVersion=None), "cniVersion must be a string"),
        (network(plugins=[]), "at least one"),
        (network(plugins=None), "at least one"),
        (network(plugins=[None]), "no type"),
        (network({"type": ""}), "no type"),
        (network({"type": 1}), "type must be a string"),
        (network({"name": 1}), "name must be a string"),
        (network({"cniVersion": 1}), "cniVersion must be a string"),
        (network({"ipam": "host-local"}), "ipam must be an object"),
        (network({"ipam": {"TYPE": []}}), "ipam.type must be a string"),
        (network({"dns": {"domain": 1}}), "dns.domain"),
        (network({"dns": {"nameservers": "10.0.0.1"}}), "must be an array"),
        (network({"dn\u017f": {"search": [1]}}), r"dns.search\[0\]"),
        (network({"prevResult": []}), "prevResult"),
        (network({"capabilities": {"mac": "true"}}), "capabilities.mac"),
        (network(disableCheck=1), "disableCheck"),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_every_version_refuses(content, complaint):
    for libcni in LIBCNIS:
        with pytest.raises(Invalid, match=complaint):
            load(content, libcni)


@pytest.mark.parametrize(
    ("content", "versions"),
    [
        (" \t\r\n" + holding("1e-999"), LIBCNIS),
        (network(name=""), LIBCNIS),
        (network(name="not a name!"), LIBCNIS),
        (network(cniVersion="latest"), LIBCNIS),
        (network({"ipam": None, "dns": {"search": [None]}, "mtu": "any"}), LIBCNIS),
        ('{"name": 1, "name": "n", "plugins": [{"type": 1, "type": "a"}]}', LIBCNIS),
        (network(cniVersions="1.0.0"), (OLD,)),
        (network(cniVersions=["one"]), (OLD,)),
        (network(cniVersions=[str(2**63)]), (OLD,)),
        (network(cniVersions=[], cniVersion="latest"), (OLD,)),
        (network({"cni.dev/valid-attachments": [1]}), (OLD,)),
        (network(disableCheck="TRUE"), (MIDDLE, NEW)),
        (network(disableGC="yes"), (OLD,)),
        (network(loadOnlyInlinedPlugins=1), (OLD, MIDDLE)),
        (network(name="n" * 256), (OLD, MIDDLE)),
        ({"name": "n"}, ()),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_which_versions_accept(content, versions):
    assert accepted_by(content) == versions


@pytest.mark.parametrize(
    ("written", "offered", "chosen"),
    [
        ("0.3.1", ["0.4.0", "1.1.0", "1.0.0"], "1.1.0"),
        ("1.0.0", ["0.4.0", "2.0.0"], "1.0.0"),
        ("3.0.0", ["2.0.0"], "3.0.0"),
        ("0.9.0", ["0.10.0"], "0.10.0"),
        ("", ["+1.01", "1.1.0"], "+1.01"),
    ],
)
def test_the_highest_offered_version_that_libcni_knows(written, offered, chosen):
    content = network(cniVersion=written, cniVersions=offered)
    assert [load(content, libcni).version for libcni in LIBCNIS] == [written, chosen, chosen]


@pytest.mark.parametrize("name", ["a.conf", "a.json"])
def test_a_single_plugin_ignores_what_only_a_list_has(name):
    content = {"NAME": "n", "cniVersion": "0.4.0", "cniVersions": 1, "type": "a", "plugins": [{"type": "b"}]}
    loaded = load(content, name=name, files={"n/more.conf": "{"})
    assert (loaded.name, loaded.version, types(loaded)) == ("n", "0.4.0", ["a"])
    with pytest.raises(Invalid, match=r"must be named \.conflist"):
        load(network(), name=name)


def test_a_single_plugin_must_pass_both_of_libcnis_readings():
    assert accepted_by('{"name": 1, "name": "n", "type": "a"}', name="a.conf") == ()
    assert accepted_by('{"type": "a", "type": null}', name="a.conf") == ()
    loaded = load('{"name": "n", "name": null, "type": "a", "Type": "b"}', name="a.conf")
    assert (loaded.name, types(loaded)) == ("n", ["a"])


@pytest.mark.parametrize(("later", "chosen"), [({"Type": "b"}, "b"), ({"type": None}, "a"), ({}, "a")])
def test_objects_under_two_spellings_merge(later, chosen):
    assert load(network({"ipam": later, "IPAM": {"type": "a"}})).plugins[0].ipam_type == chosen


def test_text_that_is_not_unicode_is_replaced(tmp_path):
    name = b"\xe2\x82" + rb" \ud800 \ud83d\ude00 \\ud800"
    put(tmp_path, f"{DIR}/a.conflist", b'{"name": "' + name + b'", "plugins": [{"type": "a"}]}')
    loaded = conflist.load(host_for(tmp_path), f"{DIR}/a.conflist", NEW)
    assert loaded.name == "\ufffd\ufffd \ufffd \U0001f600 \\ud800"


def test_numbers_reach_a_plugin_as_go_writes_them():
    assert repr(gojson.decode(f"[1500.0, 1.5, {2**53 + 1}]")) == f"[1500, 1.5, {2**53}]"


def test_nesting_that_go_allows_is_never_called_invalid():
    assert load(holding('"' + "[" * 20_000 + '"')).name == "n"
    with pytest.raises(Unreadable):
        load(holding("[" * 5000 + "]" * 5000))


def test_the_sub_directory_extends_the_chain():
    files = {"n/2.conf": '{"type": "c"}', "n/1.conf": '{"type": "b"}', "n/3.json": "{"}
    assert types(load(network(), NEW, files=files)) == ["a", "b", "c"]
    assert types(load(network(), MIDDLE, files=files)) == ["a"]
    assert types(load(network(loadOnlyInlinedPlugins="True"), files=files)) == ["a"]
    assert accepted_by({"name": "n"}, files=files) == (NEW,)
    assert accepted_by({"name": "n", "loadOnlyInlinedPlugins": True}, files=files) == ()
    assert types(load(network(name=""), files={"z.conf": '{"type": "z"}'})) == ["a", "z"]


@pytest.mark.parametrize("path", ["n/1.conf", "n"])
def test_a_bad_sub_directory_spoils_the_list(path):
    assert accepted_by(network(), files={path: "{}"}) == (OLD, MIDDLE)


def host_local(**ipam):
    return {"type": "ptp", "ipam": {"type": "host-local"} | ipam}


def check(content):
    loaded = load(content, MIDDLE)
    for plugin in loaded.plugins:
        check_call(Call(plugin, loaded, True), ("10.1.0.0/24",))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (network(name=""), "no name"),
        (network(name="_n"), "valid network name"),
        (network(name="n\n"), "valid network name"),
        (network(cniVersion="v1"), "not a version"),
        (network({"type": "bridge", "bridge": "b" * 16}), "link's name"),
        (network({"type": "bridge", "hairpinMode": True, "promiscMode": True}), "exclude"),
        (network({"type": "bridge", "vlan": 4095}), "vlan"),
        (network({"type": "bridge", "mtu": 67}), "mtu 67"),
        (network({"type": "bridge", "mtu": 65536}), "mtu 65536"),
        (network({"type": "ptp"}), "no ipam"),
        (network({"type": "flannel", "delegate": {"ipam": {}}}), "must not set ipam"),
        (network(host_local()), "no subnet"),
        (network(host_local(subnet="usePodCidr")), "not a range"),
        (network(host_local(subnet="10.0.0.0/31")), "too small"),
        (network(host_local(subnet="10.0.0.0/24", rangeEnd="10.0.1.1")), "outside"),
        (network(host_local(subnet="10.0.0.0/24", rangeStart="10.0.0.9", rangeEnd="10.0.0.8")), "after"),
        (network(host_local(subnet="10.0.0.0/24", ranges=[[{"subnet": "10.0.0.0/25"}]])), "overlap"),
        (network(host_local(ranges=[[{"subnet": "10.0.0.0/24"}, {"subnet": "fd00::/64"}]])), "mixes"),
        (network(host_local(ranges=[[]])), "empty"),
        (network(host_local(subnet="10.0.0.0/24", routes=[{"dst": "default"}])), "ipam.routes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_that_load_but_that_no_add_can_use(content, complaint):
    with pytest.raises(Invalid, match=complaint):
        check(content)


WORDS = st.sampled_from(
    [
        *("type", "TYPE", "name", "cniVersion", "ipam", "dns", "capabilities", "delegate", "mtu", "bridge"),
        *(
            "ranges",
            "subnet",
            "rangeStart",
            "gateway",
            "routes",
            "dst",
            "10.0.0.0/24",
            "fd00::/64",
            "10.0.0.9",
        ),
        *("", "\0", "\ud800", "..", "1.1.0", "usePodCidr"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
FIELDS = st.dictionaries(WORDS, VALUES, max_size=2)


@given(st.sampled_from(["bridge", "ptp", "calico", "flannel"]), FIELDS, FIELDS, FIELDS)
def test_a_config_is_usable_or_refused_in_words_that_can_be_published(kind, top, plugin, ipam):
    content = network(host_local(**{"subnet": "10.0.0.0/24"} | ipam) | {"type": kind} | plugin) | top
    try:
        check(content)
        words = load(content).name
    except Invalid as error:
        words = str(error)
    assert words.encode()


@given(st.data())
def test_no_part_of_a_config_is_a_config(data):
    text = json.dumps(network(data.draw(FIELDS)))
    assert accepted_by(text[: data.draw(st.integers(0, len(text) - 1))]) == ()


@given(FIELDS, st.randoms())
def test_the_order_of_a_listed_plugins_keys_never_matters(fields, random):
    def outcome(pairs):
        try:
            return [
                (plugin.type, plugin.ipam_type) for plugin in load(network(plugins=[dict(pairs)])).plugins
            ]
        except Invalid:
            return None

    pairs = list(({"type": "a", "Type": "b"} | fields).items())
    assert outcome(pairs) == outcome(random.sample(pairs, len(pairs)))
