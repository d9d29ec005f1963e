"""The troubles. Each draws only on the world's seeded generator, and says what it did."""

import contextlib
import math
import signal
import time

from integration.chaos import rival
from integration.chaos.replicas import DUTY_WRITES
from integration.faults import STARTUP_TAINT
from lab.api import ApiError
from lab.controller import LEASE
from lab.runtime import BIN_DIR
from lab.waiting import wait_for

_WRITES = [
    "^PATCH .*taints",
    "^PATCH .*/status",
    '^PATCH .*"netready/trial"',
    "^(POST|PUT) .*/leases",
    "^DELETE .*/leases",
]
_REQUESTS = [*_WRITES, "^GET .*/leases", "^GET /api/v1/nodes", "^GET .*/(pods|events)", "."]


def fault(world):
    node, kind = world.any_node(), world.random.choice(["plugin", "config", "routes"])
    world.note(f"{node.name} loses its {kind}")
    world.broken.add(node)
    world.may_be_gated.add(node.name)
    if kind == "routes":
        node.ip(*(f"route flush {peer.pod_cidrs[4]}" for peer in world.lab.peers(node)))
    else:
        node.path(f"{BIN_DIR}/portmap" if kind == "plugin" else node.network.config_file).unlink(True)
    # Under a false alarm, the agent sees a missing plugin only by a pod's failure.
    world.pods[node].tenant_waits = True


def hidden_fault(world):
    node = world.any_node()
    world.note(f"{node.name} gets a plugin that looks sound and fails every ADD")
    world.broken.add(node)
    world.may_be_gated.add(node.name)
    node.install_plugin("host-device", under="portmap")
    world.pods[node].tenant_waits = True


def false_alarm(world):
    node = world.any_node()
    world.note(f"a false alarm {'ends' if node in world.falsely_alarmed else 'begins'} on {node.name}")
    world.toggle_false_alarm(node)


def kill_canary(world):
    node, seconds = world.any_node(), world.random.choice([0, 2, 10])
    # A broken node gets no new pod. Were all its peers' canaries gone, a node could not show its repair.
    whole_pod = world.random.random() < 0.5 and not any(one.lacks_canary_pod for one in world.pods.values())
    world.note(f"the canary{' pod' * whole_pod} on {node.name} is killed, for {seconds} s")
    world.pods[node].kill_canary(seconds, whole_pod)


def late_trial_pod(world):
    _delay_trial_pod(world, world.random.choice([2, 5, 12]))


def no_trial_pod(world):
    _delay_trial_pod(world, math.inf)


def _delay_trial_pod(world, seconds):
    node = world.any_node()
    world.note(f"a bad pod fails on {node.name}, and the next trial pod there takes {seconds} s to come")
    world.pods[node].lateness = seconds
    world.pods[node].refuse_a_pod()


def kill_in_mid_trial(world):
    node = world.any_node()
    world.note(f"a bad pod fails on {node.name}")
    world.pods[node].refuse_a_pod()
    # Other troubles may keep the agent from asking.
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: world.wants_trial(node), timeout=5)
        world.note(f"{node.name} is in mid-trial")
    time.sleep(world.random.choice([0, 0.3, 0.8]))
    kill(world, node)


def repair(world):
    node = world.random.choice([node for node in world.nodes if node in world.broken] or world.nodes)
    world.note(f"{node.name} is repaired")
    world.lab.restore(node)
    world.broken.discard(node)


def kill(world, node=None):
    agent = world.agents[node or world.any_node()]
    if agent.node in world.deserted:
        return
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
    with world.api.outage:
        world.lab.control_plane.stop()
        for step in world.random.sample([fault, repair, kill, step_clock, false_alarm, kill_canary], 2):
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
    # A dead agent's Node is spared, or it would have no verdict left to expire.
    node = world.random.choice([node for node in world.nodes if node not in world.deserted])
    starting = world.random.random() < 0.5
    world.note(f"{node.name} is created anew{' with the start-up taint' * starting}")
    node.object.delete()
    time.sleep(world.random.choice([0, 0, 0.5]))
    node.register([STARTUP_TAINT] * starting)
    world.down.discard(node)


def go_down(world):
    # With most nodes Unknown, the controller would rightly take it for an outage of the control plane.
    node = world.random.choice([node for node in world.nodes if len(world.down) < 2 or node in world.down])
    status = world.random.choice(["False", "Unknown"])
    world.note(f"Ready turns {status} on {node.name}")
    world.set_ready(node, status)


def come_back(world):
    node = world.random.choice([node for node in world.nodes if node in world.down] or world.nodes)
    if node in world.down:
        world.note(f"{node.name} is Ready again")
        world.set_ready(node, "True")


def desert(world):
    holders = world.lab.slot_holders()
    node = world.random.choice([node for node in world.nodes if node.name in holders] or world.nodes)
    world.note(f"the agent on {node.name} dies for long")
    world.deserted.add(node)
    world.was_deserted.add(node.name)
    world.agents[node].stop(signal.SIGKILL)
    world.set_agent_pod_ready(node, False)


def kill_controller(world):
    replica, seconds = world.leader(), world.random.choice([0, 2, 30])
    world.note(f"{replica.name} is killed, for {seconds} s")
    replica.kill(seconds)
    _maybe_hurry_the_election(world)


def kill_controller_in_mid_write(world):
    replica = world.leader()
    world.note(f"{replica.name} will be killed while its next write is on its way")
    replica.proxy.precede(DUTY_WRITES, lambda: replica.kill(0))
    go_down(world)


def pause_controller(world):
    replica, seconds = world.leader(), world.random.choice([4, 8, 22])
    world.note(f"{replica.name} is paused for {seconds} s, and the other is given the Lease")
    replica.pause(seconds)
    _free_the_lease(world)


def cut_off_controller(world):
    replica, seconds = world.leader(), world.random.choice([1, 5, 25])
    world.note(f"{replica.name} is cut off from the API server, for {seconds} s")
    replica.cut_off(seconds)
    _maybe_hurry_the_election(world)


def no_controller(world):
    seconds = world.random.choice([3, 10])
    world.note(f"no controller runs for {seconds} s")
    for replica in world.replicas:
        replica.kill(seconds)
    _maybe_hurry_the_election(world)


def detain_controller(world):
    replica = world.leader()
    world.note(f"the next two writes of {replica.name} are detained")
    replica.proxy.detain(DUTY_WRITES, times=2)


def _kill_in_mid_expiry(world):
    """An expiry takes three writes. The leader dies after the first, and its successor must do the rest."""
    unused = [True]

    def kill_once(replica):
        if unused and unused.pop():
            world.note(f"{replica.name} is killed in the middle of an expiry")
            replica.kill(0)

    for replica in world.replicas:
        replica.proxy.precede("^PATCH .*/status.*AgentSilent", lambda replica=replica: kill_once(replica))


def _maybe_hurry_the_election(world):
    """A storm is shorter than an election, so most of it would otherwise pass without a leader."""
    if world.random.random() < 0.75:
        _free_the_lease(world)


def _free_the_lease(world):
    with contextlib.suppress(ApiError):
        world.lab.api.patch(LEASE, {"spec": {"holderIdentity": ""}})


def _rival_edit(world):
    return world.random.choice(["taints", "conditions"]), world.random.choice(rival.NAMES)


# Dealt whole in every storm, so that the shortest run meets every trouble.
DECK = [
    *[fault] * 4,
    *[repair] * 5,
    *[kill, refuse, drop, detain, rival_write] * 2,
    *[step_clock, restart_api_server, end_watches, half_open, rotate_token],
    *[rival_race, strip_taints, recreate],
    *[hidden_fault, false_alarm, kill_canary, late_trial_pod, no_trial_pod, kill_in_mid_trial],
    *[go_down, come_back] * 2,
    *[kill_controller, kill_controller_in_mid_write, pause_controller, cut_off_controller, no_controller],
    detain_controller,
]


def storm(world, is_long):
    """A long storm also leaves an agent dead, whose verdict takes a minute and a half to expire."""
    for step in [desert] * is_long + world.random.sample(DECK, len(DECK)):
        step(world)
        time.sleep(world.random.choice([0, 0.01, 0.05, 0.2, 0.6]))
    world.note("quiet")
    for pods in world.pods.values():
        pods.lateness = 0.0
    world.proxy.disarm()
    for replica in world.replicas:
        replica.calm()
    world.deliver_detained()
    if is_long:
        _kill_in_mid_expiry(world)
