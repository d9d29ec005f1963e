"""Other names for reads that view.py declares. Write `AgentHost.node` and `read_of` in new code."""

from typing import TypeVar

from netready.host import view
from netready.host.view import AgentHost

T = TypeVar("T")
Read = view.Read[..., T]
Key = view.Key
of = view.read_of
FROM_PODS = view.FROM_PODS
ATTACHMENT = AgentHost.attachment
CALL_PLUGIN = AgentHost.call_plugin
CANARY = AgentHost.canary
CLUSTER = AgentHost.cluster
FURTHER_PEERS = AgentHost.further_peers
HAS_CANARY = AgentHost.has_canary
HAS_TRIALS = AgentHost.has_trials
LABELLED_PROFILES = AgentHost.labelled_profiles
MEMORY = AgentHost.memory
NODE = AgentHost.node
PEERS = AgentHost.peers
POLL = AgentHost.poll
PUBLISHED = AgentHost.published
PYTHON_PLUGIN = AgentHost.python_plugin
PYTHON_PROBE = AgentHost.python_probe
REACHED = AgentHost.reached
REREAD_PEERS = AgentHost.reread_peers
ROUTE = AgentHost.route
SAW_ALL_PEERS = AgentHost.saw_all_peers
TEXT = AgentHost.text
TRIAL = AgentHost.trial
WITHHELD = AgentHost.withheld
