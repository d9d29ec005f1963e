"""The shipped `netready controller`, run on a lab node's network."""

from lab.accounts import LEASES
from lab.agent import NETREADY, Agent
from lab.waiting import wait_for

LEASE = f"{LEASES}/netready-controller"


class Controller(Agent):
    port = 20264

    def __init__(self, lab, node, *arguments, **options):
        super().__init__(lab, node, *arguments, **options)
        lab.accounts.make_controller(self._account)

    @property
    def _account(self):
        return f"controller-{self.node.name}"

    def leads(self):
        # The log has the lines of earlier processes too.
        log = self.log().rpartition(" netready controller ")[2]
        return self.process.running and log.count("replica leads") > log.count("no longer leads")

    def wait_until_leading(self):
        wait_for(self.leads, f"the controller on {self.node.name} to lead", explain=self.log)
        return self

    def _command(self, _):
        command = [NETREADY, "controller", "--config", self.config_file]
        if self._credentials == "kubeconfig":
            command += ["--kubeconfig", self.directory / "kubeconfig"]
        return command
