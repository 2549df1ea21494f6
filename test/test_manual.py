"""The manual names only what exists, and leaves out no command, option or page."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

import capsule_nav
from capsule_nav.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(text for path, text in PAGES.items() if path.name != "CHANGELOG.md")
OPTION = r"(?<![\w-])--[a-z][a-z-]*"
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)


def commands(command, name):
    """Each command's name, and the spellings of each of its options."""
    yield name, [[*each.opts, *each.secondary_opts] for each in command.params if each.opts[0].startswith("--")]
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


COMMANDS = dict(commands(get_command(app), "capsule-nav"))


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("(?m)^#+ (.*)", PAGES[page])
    }


@each_page
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page.resolve()
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_command_lines_have_real_commands_and_options(page):
    for line in re.findall(r"(?m)(?:^ *|`)(capsule-nav [^`#\n]*)", PAGES[page]):
        name = max((name for name in COMMANDS if f"{line} ".startswith(f"{name} ")), key=len)
        is_group = any(other.startswith(f"{name} ") for other in COMMANDS)
        assert not (is_group and re.match(r" [a-z]", line.removeprefix(name))), line
        assert set(re.findall(OPTION, line)) <= {"--help"}.union(*COMMANDS[name]), line


@each_page
def test_settings_that_are_named_exist(page, rig):
    defaults = rig.model_dump()
    for section, names in re.findall(rf"`({'|'.join(defaults)})((?:\.[a-z_0-9]+)+)[`:]", PAGES[page]):
        values = defaults[section]
        if names not in (".py", ".yaml", ".md"):
            for name in names.split(".")[1:]:
                assert name in values, section + names
                values = values[name]


def test_every_command_and_option_is_in_the_manual():
    named = set(re.findall(OPTION, MANUAL))
    missing = [name for name in COMMANDS if name not in MANUAL]
    missing += [f"{name} {each[0]}" for name, options in COMMANDS.items() for each in options if not named & {*each}]
    assert not missing


def test_every_page_and_every_name_of_the_api_is_listed():
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in PAGES[ROOT / "README.md"]]
    assert not [name for name in capsule_nav.__all__ if name not in PAGES[ROOT / "docs" / "api.md"]]
