import subprocess
import sys

SCRIPT = """
import sys
import netready.commands.run, netready.daemon.agent
print("pyroute2.netlink.rtnl.rtmsg" in sys.modules, "pyroute2.ndb" in sys.modules)

from pyroute2 import IPRoute, __version__
with IPRoute() as kernel:
    print(kernel.link_lookup(ifname="lo"), "pyroute2.ndb" in sys.modules)
"""


def test_the_daemon_loads_only_message_classes_and_a_vendor_still_gets_the_whole_library():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout

    assert output.splitlines() == ["True False", "[1] True"]
