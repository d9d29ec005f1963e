"""All that the manual names is there, and so is all of the manual that the code names."""

import re
import shlex

import pytest

from lab.manual_pages import FENCE, PAGES, ROOT
from manual.commands import commands_of
from netready.commands.parser import parser

_SHIPPED = ("agent", "daemonset", "scripts", "docs/examples", "docs/schemas")
_SUFFIXES = ("", ".py", ".yaml", ".json", ".tpl", ".txt", ".toml", ".sh", ".html")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_no_link_is_broken(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}

    assert set(PAGES[1:]) - linked == set()


def test_each_page_that_the_source_or_the_chart_names_is_there():
    files = [file for part in _SHIPPED for file in (ROOT / part).rglob("*") if file.suffix in _SUFFIXES]
    named = {
        (str(file.relative_to(ROOT)), link)
        for file in files
        if file.is_file()
        for link in re.findall(r"(?:docs/|\]\()([a-z-]+\.md(?:#[\w-]+)?)", file.read_text())
    }

    assert ("daemonset/chart/values.yaml", "security.md#one-slot-a-node") in named
    assert [one for one in named if not leads_somewhere(ROOT / "docs/any.md", one[1])] == []


def test_each_file_on_the_map_of_the_code_is_there():
    paths = re.findall(r"`([\w/-]+(?:/|\.py|\.yaml))`", prose(ROOT / "docs/architecture.md"))
    places = [ROOT / place for place in ("", "agent/netready", "tests", "daemonset/chart")]

    assert len(paths) > 30
    assert [
        path for path in paths if "NAME" not in path and not any((one / path).exists() for one in places)
    ] == []


@each_page
def test_each_command_in_a_sentence_has_those_flags(page):
    commands = commands_of(parser("netready"))
    for mention in re.findall(r"`(?:kubectl )?netready ([a-z][^`]*)`", prose(page)):
        name, *words = shlex.split(mention)
        flags = {word for word in words if word.startswith("-")}

        assert flags <= commands[name]._option_string_actions.keys(), mention
