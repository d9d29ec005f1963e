import pytest

from netready.engine.formats import SettingsFormat, parse_settings
from netready.policy.budget import slot_count
from netready.util.errors import UserError

SAMPLE = "# comment\ntiming:\n  failAfter: 1m30s\ntaints:\n  budget: 3\n  enabled: false\n"


def parse(text):
    return parse_settings(text.encode() if isinstance(text, str) else text, "c.yaml")


def test_the_defaults_spelled_out_are_the_defaults():
    assert SettingsFormat() == parse("""
        cluster: {apiServer: auto, serviceCIDRs: auto, requiredFamilies: auto}
        cni: {runtime: auto, confDir: auto, binDirs: auto, profiles: auto, requirePlugins: []}
        probes: {disable: [], warnOnly: [], plugins: [], allowHostExec: false}
        timing: {failAfter: 10s, recoverAfter: 5s, startupTimeout: 5m, resync: 30s, heartbeat: 5m}
        taints: {enabled: true, keys: {}, startupKeys: [], budget: 30%}
        mirrorNetworkUnavailable: false
        networks: []
    """)


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "{}", "timing:\n", "null"])
def test_an_empty_file_gives_the_defaults(text):
    assert parse(text) == SettingsFormat()


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        f"---\n{SAMPLE}---\n",
        SAMPLE.replace("false", "FALSE").replace("1m30s", "90 S"),
        '{\n\t"timing": {"failAfter": "90s"},\n\t"taints": {"budget": 3, "enabled": false}\n}',
    ],
)
def test_a_file_as_people_save_it(data):
    assert parse(data) == parse(SAMPLE)
    assert parse(data).timing.fail_after == 90


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timing: {failAftr: 1s}", "timing.failAftr: unknown key; did you mean failAfter?"),
        ("Taints: {}", "Taints: unknown key; did you mean taints?"),
        ("timing: {failAfter: 10}", "timing.failAfter: 10 is not a duration with a unit"),
        ("timing: {failAfter: -1s}", "timing.failAfter: '-1s' is not a duration"),
        ("timing: {resync: 0s}", "timing: resync: must be at least"),
        ("taints: {enabled: maybe}", "taints.enabled: expected `bool`, got `str`"),
        ("taints: {budget: 120%}", "budget: '120%' is neither a count nor a share"),
        ("taints: {budget: -1}", "budget: -1 is neither"),
        ("taints: {keys: {cni: 'not a key'}}", "taints.keys: cni: 'not a key' is not a taint key"),
        ("taints: {startupKeys: [node.kubernetes.io/not-ready]}", "belongs to Kubernetes"),
        ("taints: {startupKeys: [netready/cni]}", "is also a runtime taint"),
        ("cni: {runtime: containrd}", "did you mean containerd?"),
        ("cni: {binDirs: /opt/cni/bin}", "cni.binDirs: '/opt/cni/bin' is not known; use auto or a list"),
        ("cluster: {serviceCIDRs: [10.96.0.0/33]}", "'10.96.0.0/33' is not a range"),
        ("cluster: {apiServer: 'http://a'}", "apiServer: not an https:// URL"),
        ("cluster: {apiServer: Auto}", "use auto or https://HOST[:PORT]"),
        ("cluster: {apiServer: 'https://api..invalid:6443'}", "an empty or overlong part"),
        ("timing:\n\tresync: 1s", "line 2: indented with a tab"),
        ("timing: {}\ntiming: {}", "line 2: the key timing appears twice"),
        ("timing: {}\n---\ntaints: {}", "a second document"),
        ("- a", "expected a mapping, got a list"),
        ("false", "expected a mapping"),
        ("a: !!python/object/apply:os.getpid []", "not valid YAML"),
        (b"# caf\xe9\n", "save the file as UTF-8"),
        ('"\\e[31m": 1', "\\x1b[31m: unknown key"),
        pytest.param("#" * 300_000, "larger than the limit of 256 KiB", id="size"),
        pytest.param("[" * 100_000, "nested deeper than the limit", id="depth"),
        ("a: &a [*a]", "inside its own anchor"),
        pytest.param(
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "more values than the limit",
            id="aliases",
        ),
    ],
)
def test_an_error_names_the_file_and_the_cause(text, message):
    with pytest.raises(UserError) as refused:
        parse(text)
    assert str(refused.value).startswith("c.yaml: ")
    assert message in str(refused.value)
    assert str(refused.value).isprintable()


@pytest.mark.parametrize(
    ("budget", "nodes", "slots"),
    [("30%", 3, 2), ("30%", 100, 30), ("2.5%", 1000, 25), (1, 100, 1), (0, 9, 0)],
)
def test_the_size_of_the_budget(budget, nodes, slots):
    assert slot_count(parse(f"taints: {{budget: {budget}}}").taints, nodes) == slots
