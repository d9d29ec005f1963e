"""What a file that did not load may hold back."""

import pytest

from unit.support import probe_all, put

ACME = "apiVersion: netready/v1\nkind: Profile\nname: acme\nprobes: [{nonsense: 1}]\n"


@pytest.mark.parametrize(
    ("text", "held"),
    [
        (ACME, {"acme/a"}),
        ("replicas: 2\n", set()),
        ("probes: [", {"acme/a", "other/a"}),
        ("", {"acme/a", "other/a"}),
    ],
)
def test_only_faults_that_the_file_could_have_found_stay_open(tmp_path, text, held):
    put(tmp_path, "/etc/cni/net.d/10-a.conf", {"cniVersion": "1.0.0", "name": "a", "type": "a"})
    put(tmp_path, "/etc/netready/profiles.d/some.yaml", text)

    findings = probe_all(tmp_path)

    assert set(filter(findings.may_be_unloaded, ("acme/a", "other/a"))) == held
