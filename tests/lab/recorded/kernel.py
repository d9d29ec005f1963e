"""Gives a namespace the links, addresses, routes, rules, neighbours and sysctls of a recording."""

import json

# One table for the whole machine, or a count that only the kernel sets.
_NOT_OURS = ("net.netfilter.", "net.bridge.")
_SWITCHES = ("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding", "net.ipv6.conf.all.forwarding")


def rebuild(node, folder):
    links = _read(folder, "ip-link.json")
    node.ip("address flush dev eth0 scope global", "route flush default", "route flush ::/0")
    node.ip(*_link_commands(links))
    _set_sysctls(node, (folder / "sysctl.txt").read_text())
    node.ip(*_address_commands(_read(folder, "ip-addr.json")))
    for family, routes in _by_family(_read(folder, "ip-route.json")).items():
        _set_routes(node, family, routes)
    for family, rules in _by_family(_read(folder, "ip-rule.json")).items():
        _set_rules(node, family, rules)
    for one in _read(folder, "ip-neigh.json"):
        if "PERMANENT" in one["state"]:
            node.ip(f"neighbour replace {one['dst']} lladdr {one['lladdr']} dev {one['dev']} nud permanent")
    for one in _read(folder, "fdb.json"):
        if "dst" in one:
            node.run(f"bridge fdb append {one['mac']} dev {one['ifname']} dst {one['dst']} self permanent")


def _read(folder, name):
    return json.loads((folder / name).read_text()) if (folder / name).exists() else []


def _by_family(entries):
    if isinstance(entries, dict):
        return {4: entries.get("ipv4", []), 6: entries.get("ipv6", [])}
    return {
        4: [one for one in entries if one["family"] == "inet"],
        6: [one for one in entries if one["family"] == "inet6"],
    }


def _link_commands(links):
    made = {"lo", "eth0"}
    # A tunnel may name a link that comes after it.
    for link in sorted(links, key=lambda link: _kind(link) == "vxlan"):
        name = link["ifname"]
        if name in made:
            continue
        if _kind(link) == "vxlan":
            yield f"link add {name} type vxlan {_vxlan_options(link['linkinfo']['info_data'])}"
        elif _kind(link) == "bridge":
            yield f"link add {name} type bridge"
        else:
            # A veth also stands in for the kinds that this kernel may lack.
            peer = link.get("link") if _kind(link) == "veth" and link.get("link") else f"far{link['ifindex']}"
            made.add(peer)
            yield f"link add {name} type veth peer name {peer}"
            yield f"link set {peer} {'down' if 'NO-CARRIER' in link['flags'] else 'up'}"
    for link in links:
        address = f"address {link['address']}" if link["link_type"] == "ether" else ""
        master = f"master {link['master']}" if "master" in link else ""
        state = "up" if "UP" in link["flags"] else "down"
        yield f"link set {link['ifname']} {address} mtu {link['mtu']} {master} {state}"


def _kind(link):
    return link.get("linkinfo", {}).get("info_kind")


def _vxlan_options(data):
    words = ["external"] if data.get("external") else ["id", data["id"]]
    for key, word in (("local", "local"), ("local6", "local"), ("link", "dev"), ("port", "dstport")):
        words += [word, data[key]] if key in data else []
    return " ".join(map(str, [*words, "learning" if data["learning"] else "nolearning"]))


def _set_sysctls(node, text):
    values = dict(line.split(" = ") for line in text.splitlines() if " = " in line)
    # A global switch overwrites the links' own values, so it goes first.
    for name in sorted(values, key=lambda name: name not in _SWITCHES):
        if not name.startswith(_NOT_OURS):
            node.sysctl(name, values[name])


def _address_commands(links):
    for link in links:
        for one in link["addr_info"]:
            if not one["local"].startswith("fe80:"):
                # The recorded routes include those that an address brings.
                options = "" if link["ifname"] == "lo" else "noprefixroute"
                scope = f"scope {one['scope']}" if one["family"] == "inet" else ""
                cidr = f"{one['local']}/{one['prefixlen']}"
                yield f"address replace {cidr} dev {link['ifname']} {scope} {options}"


def _set_routes(node, family, routes):
    wanted = [one for one in routes if one.get("table") != "local" and one["dst"] != "fe80::/64"]
    # A gateway has to be reachable before a route can name it.
    commands = [
        _route_command(one) for one in sorted(wanted, key=lambda one: "gateway" in one or "nexthops" in one)
    ]
    node.run(f"ip -{family} -batch -", input="".join(f"{command}\n" for command in commands))


def _route_command(route):
    words = ["route replace", route.get("type", "unicast"), route["dst"]]
    for key, word in (("table", "table"), ("metric", "metric"), ("prefsrc", "src"), ("scope", "scope")):
        words += [word, route[key]] if key in route else []
    for hop in route.get("nexthops", [route]):
        words += ["nexthop"] if "nexthops" in route else []
        words += ["via", hop["gateway"]] if "gateway" in hop else []
        words += ["dev", hop["dev"]] if "dev" in hop else []
        words += ["onlink"] if "onlink" in hop["flags"] else []
    return " ".join(map(str, words))


def _set_rules(node, family, rules):
    usual = {one["priority"] for one in json.loads(node.run(f"ip -{family} -json rule"))}
    for rule in rules:
        if rule["priority"] not in usual:
            node.run(f"ip -{family} rule add {_rule_words(rule)}")
    for priority in usual - {rule["priority"] for rule in rules}:
        node.run(f"ip -{family} rule delete priority {priority}")


def _rule_words(rule):
    words = ["priority", rule["priority"], *(["not"] if "not" in rule else [])]
    for key, suffix, word in (
        ("src", "srclen", "from"),
        ("dst", "dstlen", "to"),
        ("fwmark", "fwmask", "fwmark"),
    ):
        if key in rule:
            words += [word, f"{rule[key]}/{rule[suffix]}" if suffix in rule else rule[key]]
    for key in ("iif", "oif", "table"):
        words += [key, rule[key]] if key in rule else []
    return " ".join(map(str, [*words, rule.get("action", "")]))
