"""Moves any run that may need a lab into the sandbox. Unit tests alone run as they are."""

import os
import signal
from pathlib import Path

import pytest

from lab import sandbox, tools, waiting

TESTS = Path(__file__).parent
SANDBOXED_TIERS = ("integration", "chart", "cluster")
WINDOWS = TESTS / "integration/windows"
NEVER_SKIPPED_IN_CI = (TESTS / "cluster", WINDOWS)


def _selects(config, tier):
    directory = TESTS / tier
    chosen = [(config.invocation_params.dir / argument.split("::")[0]).resolve() for argument in config.args]
    return any(path.is_relative_to(directory) or directory.is_relative_to(path) for path in chosen)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    only_asking = config.option.help or config.option.version or config.option.collectonly
    if sandbox.inside() or only_asking or not any(_selects(config, tier) for tier in SANDBOXED_TIERS):
        return
    # Hand the terminal back, so that progress shows and the new process inherits it.
    config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
    tools.require_system("ip", "bridge", "nft", "openssl")
    tools.install()
    if _selects(config, "cluster"):
        # The sandbox has no way out, so whatever the full lab downloads has to come first.
        from fulllab.prepare import prepare

        prepare()
    if _selects(config, "integration/windows"):
        from lab import wine

        wine.prepare()
    sandbox.enter()


def pytest_report_header(config):
    lines = [f"kubernetes: {tools.KUBERNETES}"]
    if _selects(config, "cluster"):
        from fulllab import prepare

        if prepare.runtime().exists():
            lines.append(f"containerd: {prepare.runtime_version()}")
    return lines


def pytest_runtest_setup(item):
    if item.get_closest_marker("mutating_policies") and not tools.HAS_MUTATING_POLICIES:
        pytest.skip(f"Kubernetes {tools.KUBERNETES} has no MutatingAdmissionPolicy.")


def pytest_configure(config):
    config.addinivalue_line("markers", "mutating_policies: needs Kubernetes 1.34 or later")
    config.addinivalue_line("markers", "unforked: starts the installed command, and not a fork of it")
    # Answering the tests' polls is most of the API server's work.
    waiting.longest_pause = 0.5
    # Kubernetes' programs then collect their garbage less often, for some memory.
    os.environ.setdefault("GOGC", "400")
    # A shell starts a background job with SIGINT ignored, and every process of the lab would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)
    if hasattr(config, "workerinput") and sandbox.inside():
        sandbox.isolate()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # One worker takes all the tests that share a cluster, so that it is built once.
    for item in items:
        if item.path.is_relative_to(TESTS / "cluster") and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("cluster"))
        # Likewise for the tests that share a Wine prefix.
        if item.path.is_relative_to(WINDOWS):
            item.add_marker(pytest.mark.xdist_group("windows"))
        # A test's limit includes its fixtures, which may have to build the image and boot nodes.
        if item.path.is_relative_to(TESTS / "cluster"):
            item.add_marker(pytest.mark.timeout(900))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    must_run = os.environ.get("CI") == "true" and any(map(item.path.is_relative_to, NEVER_SKIPPED_IN_CI))
    if must_run and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"This test may not be skipped in CI. {report.longrepr[-1]}"
    return report
