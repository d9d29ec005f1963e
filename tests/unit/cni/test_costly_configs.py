"""A runtime config that would cost too much is refused, and that is never taken for a fault."""

import tracemalloc

import pytest

from netready.host import contents
from netready.host.facts import Unreadable
from unit.support import config_faults, probe_all, put, put_plugins, result_of

MAIN = "/etc/containerd/config.toml"
MOVED = '[plugins."io.containerd.cri.v1.runtime".cni]\nconf_dir = "/moved"\n'
KEY = ".".join("a" * 3000)

COSTLY = {
    "a dotted key": (f"{KEY} = 1", "32 parts in a key"),
    "a quoted and spaced key": (" . ".join(['"a"', "'#'"] * 1500) + " = 1", "32 parts in a key"),
    "a key after odd strings": (f'x = """\\""" \'"""" # "\ny = \'\\\'\n{KEY} = 1', "32 parts in a key"),
    "a table's name": (f"[{KEY}]", "32 parts in a key"),
    "an array of tables": (f"[[{KEY}]]", "32 parts in a key"),
    "a key in an inline table": (f"x = {{{KEY} = 1}}", "32 parts in a key"),
    "arrays": ("x = " + "[" * 3000 + "]" * 3000, "32 levels"),
    "inline tables": ("x = " + "{a=" * 3000 + "1" + "}" * 3000, "32 levels"),
    "many tables": ("".join(f"[t{n}.a.b.c.d.e.f]\n" for n in range(10_000)), "20,000 tokens"),
    "a long float": ("x = 0." + "1" * 200_000, "256 characters"),
    "a long hex number": ("x = 0x" + "f" * 20_000, "256 characters"),
    "a long string": ('x = "' + "a" * 300_000 + '"', "256 KiB"),
}
TOO_MUCH_TO_READ = {
    "imports": (f"imports = {[f'/{n}/*' for n in range(100)]}", "64 imports"),
    "a large file": ("#" * 2**21, "1 MiB"),
}


def look(root, text, **cni):
    put(root, MAIN, f"version = 3\n{text}\n")
    put(root, "/moved/50.conf", {"name": "n", "cniVersion": "1.0.0", "type": "a"})
    put_plugins(root, "a", "loopback")
    return probe_all(root, config={"cni": cni})


@pytest.mark.parametrize(("text", "limit"), COSTLY.values(), ids=COSTLY)
def test_it_is_refused_before_it_takes_memory(text, limit):
    tracemalloc.start()
    try:
        with pytest.raises(Unreadable, match=f"limit of {limit}"):
            contents.toml_tables(text, MAIN, ((),), ("version",))
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", COSTLY | TOO_MUCH_TO_READ)
def test_a_refusal_is_unknown_though_the_default_directory_is_empty(tmp_path, name):
    text, limit = (COSTLY | TOO_MUCH_TO_READ)[name]
    seen = look(tmp_path, f"{text}\n{MOVED}")
    result = result_of(seen, "node/config")
    assert (result.grade, config_faults(seen)) == ("unknown", []) and limit in result.message
    assert result_of(look(tmp_path, MOVED), "node/config").grade == "pass"


def test_too_many_plugin_directories_are_refused(tmp_path):
    seen = look(tmp_path, f"{MOVED}bin_dirs = {[f'/{n}' for n in range(100)]}")
    assert "limit of 64 plugin directories" in result_of(seen, "node/config").message


def test_with_both_directories_set_the_config_is_not_needed(tmp_path):
    seen = look(tmp_path, f"{KEY} = 1", confDir="/moved", binDirs=["/opt/cni/bin"])
    assert result_of(seen, "node/binaries").grade == "pass"


def test_dots_and_brackets_in_strings_comments_and_numbers_do_not_count(tmp_path):
    noise = ".[{" * 100
    lines = [f"# {noise}", f'a = "\\"{noise}"', f"b = '{noise}'", f'c = """\n"{noise}"""']
    lines += [f"d = '''\n'{noise}'''", f"e = {[0.5] * 100}"]
    lines += [f'[plugins.cri.registry.mirrors."r{n}.example"]\nendpoint = ["https://m"]' for n in range(500)]
    assert result_of(look(tmp_path, "\n".join([*lines, MOVED])), "node/config").grade == "pass"


def test_a_bug_in_reading_it_does_not_send_the_agent_to_the_default_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "toml_tables", None)
    seen = look(tmp_path, MOVED)
    assert not config_faults(seen)
    assert "ProbeError" in {outcome.result.reason for outcome in seen.outcomes}
