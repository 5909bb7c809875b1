"""Builds the documentation site from the manual, the public headers and the Python package.

It exits with a failure if a link is broken, or if a public name has no entry or no description.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import cpp_reference
import python_reference
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
LINK = re.compile(r"\]\(([^)#\s]+)")
LANGUAGES = {".h": "cpp", ".cpp": "cpp", ".c": "c", ".py": "python", ".sh": "sh"}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_source_page(path: Path, root: Path, stage: Path) -> None:
    """Gives a file or a directory a page of the same name, where Markdown's links then lead."""
    name = path.relative_to(root)
    if path.is_dir():
        children = sorted(child for child in path.iterdir() if child.name[0] not in "._")
        body = "".join(f"- [`{child.name}`]({path.name}/{child.name})\n" for child in children)
        for child in children:
            add_source_page(child, root, stage)
    else:
        text = path.read_text(errors="replace")
        body = f"``````{LANGUAGES.get(path.suffix, 'text')}\n{text}\n``````\n"
    write(stage / f"{name}.md", f"---\norphan: true\nnosearch: true\n---\n# `{name}`\n\n{body}")


def toctree(caption: str, pages: list[str]) -> str:
    entries = "\n".join(dict.fromkeys(pages))
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n" if pages else ""


def add_manual(root: Path, stage: Path) -> None:
    """Copies the Markdown pages, and adds the sources that they link to and the navigation."""
    shutil.copytree(root / "docs", stage / "docs")
    pages = [*root.glob("README.md"), *root.glob("CONTRIBUTING.md"), *root.glob("docs/**/*.md")]
    for page in pages:
        text = page.read_text()
        for link in LINK.findall(text):
            target = Path(os.path.normpath(page.parent / link))
            is_copied = target in pages or target.suffix == ".png"
            if target.exists() and root in target.parents and not is_copied:
                add_source_page(target, root, stage)
        # The README is the home page, so links to it must follow.
        text = re.sub(r"(\]\((?:\.\./)*)README\.md", r"\1index.md", text)
        write(stage / page.relative_to(root), text)
    home = (stage / "README.md").rename(stage / "index.md")

    def find(*patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in sorted(stage.glob(pattern)))
        return [str(path.relative_to(stage)) for path in found]

    lessons = find("docs/tutorial.md", "docs/lessons/*.md")
    reference = find("docs/reference.md", "reference/*.rst")
    manual = [page for page in find("docs/*.md") if page not in lessons + reference]
    # The manual has the order of the README's table of contents.
    listed = LINK.findall(home.read_text().rpartition("## Manual")[2])
    manual = [page for page in listed if page in manual] + manual
    sections = {
        "Learn": lessons,
        "Manual": manual,
        "Reference": reference,
        "Project": find("CONTRIBUTING.md"),
    }
    write(home, home.read_text() + "".join(toctree(*section) for section in sections.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=HERE.parents[1], help="the repository")
    parser.add_argument("--build", type=Path, help="the build tree (default: build/dev)")
    parser.add_argument("--output", type=Path, help="the site's directory (default: build/site)")
    arguments = parser.parse_args()
    root = arguments.root.resolve()
    build = (arguments.build or root / "build/dev").resolve()
    output = arguments.output or root / "build/site"
    if not (build / "include/kiln").is_dir() or not (build / "python/kiln").is_dir():
        parser.error(f"{build} lacks include/kiln or python/kiln. Run `tools/dev build` first.")
    if not shutil.which("doxygen"):
        parser.error("Doxygen is not installed. On Debian, run `apt-get install doxygen`.")
    if any(output.glob("*")):
        if not (output / "_static").is_dir():
            parser.error(f"{output} holds something other than a site, so it is not replaced.")
        shutil.rmtree(output)

    problems: list[str] = []
    with tempfile.TemporaryDirectory() as directory:
        stage = Path(directory)
        pages, names = cpp_reference.read(build / "include/kiln", stage, problems)
        pages |= python_reference.read(build / "python", set(names.values()), problems)
        for name, text in pages.items():
            write(stage / f"reference/{name}.rst", text)
        add_manual(root, stage)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", str(HERE)]
        options += ["--doctree-dir", str(stage / ".doctrees")]
        options += ["--define", f"breathe_projects.kiln={stage / 'xml'}"]
        if build_main([*options, str(stage), str(output)]):
            problems.append("Sphinx reported the problems above.")
    problems += cpp_reference.missing_entries(names, output)
    print("\n".join(problems) or f"The site is at {output / 'index.html'}.", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
