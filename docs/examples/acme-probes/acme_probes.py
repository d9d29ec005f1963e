import json

from netready import Condition, Host, Result, failed, passed, probe, unknown

POOL = "/run/acme/pool.json"


@probe(Condition.IPAM, plugin_type="acme-cni")
def free_addresses(host: Host) -> Result:
    text = host.text(POOL)
    if text is None:
        return unknown("PoolUnknown", f"{POOL} does not exist")
    if json.loads(text)["free"] == 0:
        return failed("PoolEmpty", "acme has no address left", "Enlarge the pool.", path=POOL)
    return passed("acme has addresses left")
