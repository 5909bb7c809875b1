"""The tutorial's pages against its programs. `tests/tools/lessons.test` runs those in C++."""

import pathlib
import re
import subprocess
import sys
import textwrap

import pytest
import test_manual

ROOT = pathlib.Path(__file__).parents[2]
PROGRAMS = ROOT / "examples/lessons"
PAGES = sorted(ROOT.glob("docs/lessons/*.md"))
SUFFIXES = {"cpp": ".cpp", "python": ".py", "sh": ".sh"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks_of(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)\n```$", page.read_text(), re.MULTILINE | re.DOTALL)


def is_excerpt(block, program):
    """Whether `block` is whole lines of `program`, apart from the indentation that they share."""
    source = program.read_text()
    # The scripts test the status of the commands that are meant to fail.
    source = re.sub(r"^must_fail | \|\| status=\$\?$", "", source, flags=re.MULTILINE)
    return any(f"\n{textwrap.indent(block, ' ' * depth)}\n" in source for depth in (0, 2, 4, 8))


def test_each_program_has_a_page_in_the_index():
    names = [page.stem for page in PAGES]
    assert names
    assert set(names) == {path.stem for path in PROGRAMS.glob("[0-9]*")}
    assert re.findall(r"\(lessons/(\w+)\.md\)", (ROOT / "docs/tutorial.md").read_text()) == names


@each_page
def test_code_blocks_are_excerpts_of_the_programs(page):
    (_, command), *blocks = blocks_of(page)
    named = re.findall(r"\w+\.(?:cpp|py|sh)\b", command)
    assert named
    for name in named:
        assert name.startswith(page.stem) and (PROGRAMS / name).exists(), name
    for language, block in blocks:
        if language != "text":
            assert is_excerpt(block, PROGRAMS / (page.stem + SUFFIXES[language])), block


@each_page
def test_links_lead_somewhere(page):
    test_manual.test_links_lead_somewhere(page)


@pytest.mark.slow
def test_the_pytorch_lesson_prints_what_its_page_shows():
    printed = subprocess.run(
        [sys.executable, PROGRAMS / "6_pytorch.py"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert ("text", printed.rstrip("\n")) in blocks_of(ROOT / "docs/lessons/6_pytorch.md")
