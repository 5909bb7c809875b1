"""Runs Doxygen, makes a page for each header, and checks that no public name is left out."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

C_HEADER = "c_api.h"


def _location(element: Element, attribute: str) -> str:
    return next(element.iterfind("location")).attrib[attribute]


def _tidy(compound: Element) -> None:
    """Keeps only the public members, in the header's order. Breathe would show them all."""
    members = [
        member
        for member in compound.iter("memberdef")
        if member.get("prot") != "private"
        and (member.get("kind") != "friend" or member.findtext("argsstring"))
    ]
    for child in [*compound.findall("sectiondef"), *compound.findall("*[@prot='private']")]:
        compound.remove(child)
    if members:
        section = SubElement(compound, "sectiondef", kind="user-defined")
        section.extend(sorted(members, key=lambda member: int(_location(member, "line"))))


def _public_names(compound: Element) -> Iterator[tuple[str, Element]]:
    kind, scope = compound.get("kind"), compound.findtext("compoundname", "")
    if kind == "dir" or compound.get("prot") == "private":
        return
    if kind not in ("file", "namespace"):
        yield scope, compound
    prefix = "" if kind == "file" else f"{scope}::"
    for member in compound.iter("memberdef"):
        name = f"{prefix}{member.findtext('name')}"
        yield name, member
        for value in member.iter("enumvalue"):
            yield f"{name}::{value.findtext('name')}", value


def _summary(element: Element) -> str:
    paragraphs = element.findall("briefdescription/*") + element.findall("detaileddescription/*")
    return " ".join("".join(paragraphs[0].itertext()).split()) if paragraphs else ""


def read(headers: Path, stage: Path, problems: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the text of each page, and the public name that each of Doxygen's ids stands for."""
    settings = Path(__file__).with_name("Doxyfile").read_text()
    settings += f'INPUT = "{headers}"\nOUTPUT_DIRECTORY = "{stage}"\n'
    if subprocess.run(["doxygen", "-"], input=settings, text=True).returncode:
        problems.append("Doxygen reported the problems above.")

    compounds = []
    for file in sorted(stage.glob("xml/*.xml")):
        # Doxygen puts this entity into any `*/` in an example.
        tree = fromstring(file.read_text().replace("&amp;zwj;", ""))
        for compound in tree.iter("compounddef"):
            _tidy(compound)
            compounds.append(compound)
            file.write_bytes(tostring(tree))

    names = {}
    for compound in compounds:
        for name, element in _public_names(compound):
            names[element.attrib["id"]] = name
            if not _summary(element):
                problems.append(f"{name} has no comment.")

    pages = {"cpp": "C++ headers\n===========\n\n.. list-table::\n\n"}
    files = {c.findtext("compoundname", ""): c for c in compounds if c.get("kind") == "file"}
    for header, compound in sorted(files.items()):
        title = "C interface" if header == C_HEADER else f"<kiln/{header}>"
        text = f"{title}\n{'=' * len(title)}\n\n.. doxygenfile:: {header}\n"
        for concept in compounds:
            if concept.get("kind") == "concept" and Path(_location(concept, "file")).name == header:
                text += f"\n.. doxygenconcept:: {concept.findtext('compoundname')}\n"
        if header == C_HEADER:
            pages["c"] = text
        else:
            # Listing these pages in the sidebar would double the time of the build.
            page = f"cpp/{Path(header).stem}"
            pages[page] = f":orphan:\n\n{text}"
            sentence = re.split(r"(?<=\.) ", _summary(compound))[0]
            pages["cpp"] += f"   * - :doc:`{page}`\n     - {sentence}\n"
    return pages, names


def missing_entries(names: dict[str, str], site: Path) -> list[str]:
    """Reports the names that Doxygen found and that have no anchor in the finished pages."""
    html = "".join(page.read_text() for page in site.glob("reference/**/*.html"))
    anchors = set(re.findall(r' id="([^"]+)"', html))
    return [f"{name} has no entry." for anchor, name in names.items() if anchor not in anchors]
