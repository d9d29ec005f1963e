"""The troubles. Each draws only on the world's seeded generator, and says what it did."""

import contextlib
import signal
import time

from integration.chaos import rival
from integration.faults import STARTUP_TAINT
from lab.api import ApiError
from lab.runtime import BIN_DIR

_WRITES = ["^PATCH .*taints", "^PATCH .*/status", "^(POST|PUT) .*/leases", "^DELETE .*/leases"]
_REQUESTS = [*_WRITES, "^GET .*/leases", "^GET /api/v1/nodes", "."]


def fault(world):
    node, kind = world.any_node(), world.random.choice(["plugin", "config", "routes"])
    world.note(f"{node.name} loses its {kind}")
    world.broken.add(node)
    world.suspects.add(node.name)
    if kind == "routes":
        node.ip(*(f"route flush {peer.pod_cidrs[4]}" for peer in world.lab.peers(node)))
    else:
        node.path(f"{BIN_DIR}/portmap" if kind == "plugin" else node.network.config_file).unlink(True)


def repair(world):
    node = world.random.choice([node for node in world.nodes if node in world.broken] or world.nodes)
    world.note(f"{node.name} is repaired")
    world.lab.restore(node)
    world.broken.discard(node)


def kill(world):
    agent = world.agents[world.any_node()]
    world.note(f"the agent on {agent.node.name} is killed")
    assert agent.stop(signal.SIGKILL) == -signal.SIGKILL, f"it had already exited:\n{agent.log()}"
    if world.random.random() < 0.5:
        world.random.choice([fault, repair])(world)
    agent.start()


def step_clock(world):
    node, offset = world.any_node(), world.random.choice([-400 * 86400, -3600, -2, 0, 90, 400 * 86400])
    world.note(f"the clock of the agent on {node.name} is off by {offset} s")
    world.set_clock(world.agents[node], offset)


def restart_api_server(world):
    world.note("the API server is killed")
    world.lab.control_plane.stop()
    for step in world.random.sample([fault, repair, kill, step_clock], 2):
        step(world)
    world.lab.control_plane.start()
    world.note("the API server is back")


def refuse(world):
    pattern, times = world.random.choice(_REQUESTS), world.random.randint(1, 4)
    status = world.random.choice([429, 429, 500, 503])
    world.note(f"{status} for {times} of {pattern}")
    world.proxy.refuse(pattern, status, times, {"Retry-After": 1} if status == 429 else None)


def drop(world):
    pattern, times = world.random.choice(_REQUESTS), world.random.randint(1, 3)
    # A watch has no end at which to lose its answer.
    deliver = world.random.random() < 0.7 and pattern in _WRITES
    world.note(f"the {'answer' if deliver else 'request'} is lost for {times} of {pattern}")
    world.proxy.drop(pattern, times, deliver)


def detain(world):
    pattern = world.random.choice(_WRITES)
    world.note(f"writes that were detained arrive, and the next two of {pattern} are detained")
    world.deliver_detained()
    world.proxy.detain(pattern, times=2)


def end_watches(world):
    world.note("every watch ends")
    world.proxy.end_watches()


def half_open(world):
    node = world.any_node()
    world.note(f"the connections of {node.name} go half open")
    node.run("nft flush ruleset")
    try:
        node.silence_connections()
    except RuntimeError:
        world.note("it had none")  # as when its agent is starting; nft refuses an empty list
    else:
        # Sooner or later, a request of ours for /status is given one of the silenced ports.
        node.run("nft insert rule inet silence input iif lo accept")


def rotate_token(world):
    agent = world.agents[world.any_node()]
    world.note(f"the token of {agent.node.name} is rotated")
    agent.rotate_token()


def rival_write(world):
    node, (kind, name) = world.any_node(), _rival_edit(world)
    world.note(f"a rival toggles {name} in the {kind} of {node.name}")
    rival.toggle(world.lab.api, node, kind, name)


def rival_race(world):
    def edit(node, kind, name):
        # This runs whenever the agent next writes, when the Node or the API server may be away.
        with contextlib.suppress(ApiError):
            rival.toggle(world.lab.api, node, kind, name)

    world.note("a rival gets in just before each agent's next write")
    for node in world.nodes:
        chosen = (node, *_rival_edit(world))
        world.proxy.precede(rf"^PATCH {node.object.path}\b", lambda chosen=chosen: edit(*chosen))


def strip_taints(world):
    node = world.any_node()
    world.note(f"someone removes our taints from {node.name}")
    for key in ("netready/cni", "netready/datapath", "netready/suspect"):
        node.object.remove_taint(key)


def recreate(world):
    node, starting = world.any_node(), world.random.random() < 0.5
    world.note(f"{node.name} is created anew{' with the start-up taint' * starting}")
    node.object.delete()
    time.sleep(world.random.choice([0, 0, 0.5]))
    node.register([STARTUP_TAINT] * starting)


def _rival_edit(world):
    return world.random.choice(["taints", "conditions"]), world.random.choice(rival.NAMES)


# Dealt whole in every storm, so that the shortest run meets every trouble.
DECK = [
    *[fault] * 6,
    *[repair] * 5,
    *[kill, refuse, drop, detain, rival_write] * 2,
    *[step_clock, restart_api_server, end_watches, half_open, rotate_token],
    *[rival_race, strip_taints, recreate],
]


def storm(world):
    for step in world.random.sample(DECK, len(DECK)):
        step(world)
        time.sleep(world.random.choice([0, 0.01, 0.05, 0.2, 0.6]))
    world.note("quiet")
    world.proxy.disarm()
    world.deliver_detained()
