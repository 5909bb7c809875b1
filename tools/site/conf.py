"""Sphinx's settings. build.py prepares the pages that they apply to."""

import re
from collections.abc import Iterator

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.domains.c import CDomain
from sphinx.domains.cpp import CPPDomain

project = html_title = "Kiln"
language = "en_GB"
extensions = ["breathe", "myst_parser"]
default_role = "literal"
highlight_language = "none"
smartquotes = False
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
myst_heading_anchors = 6
suppress_warnings = [
    # Pygments cannot read every source file, and then falls back to a lenient mode.
    "misc.highlighting_failure",
    # Each header's page declares the namespace again.
    "duplicate_declaration.cpp",
]

breathe_default_project = "kiln"
breathe_domain_by_file_pattern = {"*c_api.h": "c"}
breathe_show_include = False

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["kiln.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False


def link_manual_pages(app: Sphinx, doctree: nodes.document) -> None:
    """Makes a checked link of each mention of a page, such as docs/maths.md, in the reference."""
    if not app.env.docname.startswith("reference/"):
        return
    for text in list(doctree.findall(nodes.Text)):
        parts = re.split(r"\b(docs/[\w/-]+)\.md\b", text)
        if len(parts) > 1 and isinstance(text.parent, nodes.paragraph):
            pieces: list[nodes.Node] = [nodes.Text(part) for part in parts]
            pieces[1::2] = [
                addnodes.pending_xref(
                    "",
                    nodes.inline("", f"{page}.md"),
                    refdomain="std",
                    reftype="doc",
                    reftarget=f"/{page}",
                    refexplicit=True,
                    refwarn=True,
                )
                for page in parts[1::2]
            ]
            text.parent.replace(text, pieces)


def tidy_headers(app: Sphinx, doctree: nodes.document) -> None:
    """Puts classes before functions, drops Breathe's headings, and highlights the examples."""
    for group in list(doctree.findall(nodes.container)):
        if "breathe-sectiondef" in group["classes"]:
            parent = group.parent
            parent.remove(group)
            parent.extend(
                [child for child in group.children if not isinstance(child, nodes.rubric)]
            )
    if app.env.docname.startswith("reference/c"):
        for example in doctree.findall(nodes.literal_block):
            example["language"] = "cpp"


# Sphinx would make a search result of each parameter. An object's third field is its kind.
class CNames(CDomain):
    def get_objects(self) -> Iterator[tuple[str, str, str, str, str, int]]:
        return (found for found in super().get_objects() if not found[2].endswith("Param"))


class CppNames(CPPDomain):
    def get_objects(self) -> Iterator[tuple[str, str, str, str, str, int]]:
        return (found for found in super().get_objects() if not found[2].endswith("Param"))


def setup(app: Sphinx) -> None:
    app.add_domain(CNames, override=True)
    app.add_domain(CppNames, override=True)
    app.connect("doctree-read", tidy_headers, priority=100)
    app.connect("doctree-read", link_manual_pages)
