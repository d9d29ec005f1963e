import pytest
from msgspec.structs import fields

from netready.engine.formats import SettingsFormat, parse_settings
from netready.profiles.pools import Pool
from netready.util.errors import UserError

SAMPLE = """
taints: {enabled: false, budget: 3}
probes: {disable: [a], warnOnly: [b]}
pools:
  - name: staging
    nodeSelector: {pool: staging}
    taints: {enabled: true}
    timing: {failAfter: 0s}
    probes: {disable: []}
  - name: gpu
    nodeSelector: {pool: staging, example.com/gpu: ""}
    timing: {failAfter: 1m}
    mirrorNetworkUnavailable: true
"""


def parse(text):
    return parse_settings(text.encode(), "c.yaml")


@pytest.mark.parametrize(
    ("labels", "pools", "same_as"),
    [
        ({}, (), "{taints: {enabled: false, budget: 3}, probes: {disable: [a], warnOnly: [b]}}"),
        (
            {"pool": "staging", "other": "x"},
            ("staging",),
            "{taints: {budget: 3}, probes: {warnOnly: [b]}, timing: {failAfter: 0s}}",
        ),
        (
            {"pool": "staging", "example.com/gpu": ""},
            ("staging", "gpu"),
            "{taints: {budget: 3}, probes: {warnOnly: [b]}, timing: {failAfter: 1m},"
            " mirrorNetworkUnavailable: true}",
        ),
    ],
)
def test_the_pools_of_a_node_are_laid_over_the_rest_in_order(labels, pools, same_as):
    assert parse(SAMPLE).pools_of(labels) == pools
    assert parse(SAMPLE).for_labels(labels) == parse(same_as)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("taints: {budget: 1}", "pools[0].taints.budget: cannot differ by pool, as all nodes share"),
        ("taints: {keys: {cni: a/b}}", "pools[0].taints.keys: cannot differ by pool"),
        ("probes: {allowHostExec: true}", "pools[0].probes.allowHostExec: cannot differ by pool"),
        ("networks: []", "pools[0].networks: cannot differ by pool"),
        ("pools: []", "pools[0].pools: unknown key"),
        ("taints: {enabeld: true}", "did you mean enabled?"),
        ("cni: {confDir: etc}", "pools[0].cni: confDir: 'etc' is neither auto nor an absolute path"),
        ("timing: {resync: 0s}", "pools[0].timing: resync: must be at least 100ms"),
        ("timing: {failAfter: 10}", "pools[0].timing.failAfter: 10 is not a duration"),
    ],
)
def test_a_pool_is_refused_for_its_keys(keys, message):
    with pytest.raises(UserError) as refusal:
        parse(f"pools: [{{name: a, nodeSelector: {{a: b}}, {keys}}}]")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("", "missing key `nodeSelector`"),
        ("{}", "nodeSelector: has no label, and so would match every node"),
        ("{netready/pod-network: ready}", "the agent sets netready/pod-network itself"),
        ("{pool=a: b}", "'pool=a' is not a label"),
        ("{pool: 'a,b'}", "no label can have the value 'a,b'"),
        ("{gpu: true}", "put quotes around it"),
        ("{matchLabels: {a: b}}", "expected `str`, got a mapping"),
    ],
)
def test_a_pool_is_refused_for_its_selector(selector, message):
    with pytest.raises(UserError) as refusal:
        parse(f"pools:\n- name: a\n  nodeSelector: {selector}")
    assert message in str(refusal.value)


def test_two_pools_may_not_share_a_name():
    with pytest.raises(UserError, match="pools: gpu appears twice"):
        parse(SAMPLE.replace("name: staging", "name: gpu"))


def test_each_setting_is_either_open_to_pools_or_refused_with_a_reason():
    def keys(section):
        return {field.encode_name for field in fields(section)} | set(getattr(section, "refused_keys", ()))

    assert keys(Pool) - {"name", "nodeSelector"} == keys(SettingsFormat) - {"pools"}
    for section in (field for field in fields(Pool) if callable(field.default_factory)):
        assert keys(section.type) == keys(type(getattr(SettingsFormat(), section.name)))
