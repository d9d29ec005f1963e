"""A CNI that no profile knows: a script in front of ptp, whose ADD a test can spoil."""

import time

from lab.networks import Kind
from lab.runtime import BIN_DIR, CONF_DIR

ERROR = "acme: the fabric refused the port"

_SWITCH, _FAILURES = "/run/acme", "/var/log/acme-failures"
_SCRIPT = f"""\
#!/bin/sh
fail() {{
    date +%s.%N >> {_FAILURES}
    echo '{{"cniVersion": "0.3.1", "code": 999, "msg": "{ERROR}"}}'
    exit 1
}}
if [ "$CNI_COMMAND" = ADD ] && read -r mode detail < {_SWITCH}; then
    case $mode in
        fail) fail ;;
        fail-once) : > {_SWITCH}; fail ;;
        fail-until) [ "$(date +%s)" -ge "$detail" ] || fail ;;
        fail-for) case $CNI_ARGS in *K8S_POD_NAME=$detail*) fail ;; esac ;;
        hang) while [ -s {_SWITCH} ]; do sleep 0.5; done ;;
    esac
fi
exec "${{0%/*}}/ptp"
"""


class Acme(Kind):
    config_file = f"{CONF_DIR}/10-acme.conflist"
    plugins = ("ptp", "host-local")
    lease_dir = "/var/lib/cni/networks/acme"

    def __init__(self, at_first=""):
        self._at_first = at_first

    def config(self, node):
        plugin = self.main_plugin(node) | {"type": "acme"}
        del plugin["ipam"]["dataDir"]
        return {"cniVersion": "0.3.1", "name": "acme", "plugins": [plugin]}

    def install(self, node):
        node.write(f"{BIN_DIR}/acme", _SCRIPT, mode=0o755)
        spoil(node, self._at_first)
        super().install(node)


def spoil(node, mode):
    """`fail`, `fail-once`, `fail-for POD-NAME-PREFIX` or `hang`."""
    node.write(_SWITCH, f"{mode}\n" if mode else "")


def spoil_for(node, seconds):
    """The script ends this outage itself, so a slow test cannot lengthen it."""
    spoil(node, f"fail-until {time.time() + seconds:.0f}")


def mend(node):
    spoil(node, "")


def failures(node):
    """When each ADD failed, in seconds since the epoch."""
    log = node.path(_FAILURES)
    return [float(line) for line in log.read_text().split()] if log.exists() else []
