"""Makes a page for each public Python module, and checks that each public name has a docstring.

The operators exist only at run time, and their types only in the stubs, so this reads both.
"""

import ast
import dis
import functools
import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

Definition = ast.FunctionDef | ast.ClassDef


def _modules(name: str) -> Iterator[ModuleType]:
    module = importlib.import_module(name)
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from _modules(f"{name}.{child.name}")


@functools.cache
def _stub(module_name: str) -> list[Definition]:
    file = Path(getattr(sys.modules.get(module_name), "__file__", None) or "absent")
    stub = file.with_name(file.name.partition(".")[0] + ".pyi")
    statements = ast.parse(stub.read_text()).body if stub.exists() else []
    return [node for node in statements if isinstance(node, Definition)]


def _is_ours(value: object) -> bool:
    return getattr(value, "__module__", "kiln").partition(".")[0] == "kiln"


def _signatures(value: Any, stubs: list[Definition]) -> list[str]:
    functions = [node for node in stubs if isinstance(node, ast.FunctionDef)]
    if functions:
        return [
            f"({ast.unparse(node.args)})"
            + (f" -> {ast.unparse(node.returns)}" if node.returns else "")
            for node in functions
        ]
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return [""]
    if inspect.isclass(value):
        signature = signature.replace(return_annotation=signature.empty)
    text = re.sub(r"^\(self(, /)?(, )?", "(", str(signature))
    return [re.sub(r"\b(collections\.abc|typing)\.", "", text)]


def _prose(docstring: str) -> str:
    """Marks an indented example as code, as reStructuredText needs."""
    return re.sub(r":\n\n(?=    )", "::\n\n", docstring)


def _entry(kind: str, name: str, signatures: list[str], body: str) -> str:
    head = "\n   ".join(name + signature for signature in signatures)
    return f".. py:{kind}:: {head}\n\n{textwrap.indent(body, '   ')}\n\n"


def _members(cls: type, path: str, docstring: str, problems: list[str]) -> Iterator[str]:
    """Yields the entries of a class's members, including those from Kiln's base classes."""
    members: dict[str, Any] = {}
    for base in filter(_is_ours, reversed(cls.__mro__)):
        docstring += base.__doc__ or ""
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            code = dis.get_instructions(constructor)
            members |= {step.argval: None for step in code if step.opname == "STORE_ATTR"}
        members |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    for name, member in members.items():
        if name.startswith("_") and name not in ("__call__", "__getitem__"):
            continue
        is_method = inspect.isroutine(member)
        text = member.__doc__ if is_method or isinstance(member, property) else None
        if text:
            kind = "method" if is_method else "property"
            signatures = _signatures(getattr(cls, name), [])
            yield _entry(kind, name, signatures, _prose(inspect.cleandoc(text)))
        elif not is_method and f"`{name}`" in docstring:
            yield _entry("attribute", name, [""], "")
        # An override of another library's member, such as `forward`, keeps that one's meaning.
        elif not any(hasattr(base, name) for base in cls.__mro__ if not _is_ours(base)):
            problems.append(f"{path}.{name} has no docstring.")


def _entries(module: ModuleType, cpp_names: set[str], problems: list[str]) -> Iterator[str]:
    public = getattr(module, "__all__", None) or [
        name for name, value in vars(module).items() if name[0] != "_" and _is_ours(value)
    ]
    declared = [node.name for node in _stub(module.__name__) if node.name[0] != "_"]
    for name in sorted({*public, *declared}, key=str.lower):
        path = f"{module.__name__}.{name}"
        if not hasattr(module, name):
            problems.append(f"{path} has no entry, because the module does not define it.")
            continue
        value = getattr(module, name)
        if inspect.ismodule(value):
            continue
        is_native = getattr(sys.modules.get("kiln._native"), name, None) is value
        home = "kiln._native" if is_native else getattr(value, "__module__", "")
        stubs = [node for node in _stub(home) if node.name == name]
        texts = [*map(ast.get_docstring, stubs), value.__doc__ if callable(value) else None]
        body = _prose(inspect.cleandoc(next(filter(None, texts), "")))
        if not body:
            problems.append(f"{path} has no docstring.")
        if inspect.isclass(value):
            kind = "exception" if issubclass(value, BaseException) else "class"
            body += "\n\n" + "".join(_members(value, path, body, problems))
        else:
            kind = "function"
            if (operator := f"kiln::ops::{name.rstrip('_')}") in cpp_names:
                body += f"\n\nIts C++ counterpart is :cpp:any:`{operator}`."
        yield _entry(kind, name, _signatures(value, stubs), body)


def read(directory: Path, cpp_names: set[str], problems: list[str]) -> dict[str, str]:
    """Imports the package `kiln` from `directory`, and returns the text of each page."""
    sys.path.insert(0, str(directory))
    pages = {"python": "Python modules\n==============\n\n.. list-table::\n\n"}
    for module in _modules("kiln"):
        name = module.__name__
        docstring = inspect.getdoc(module) or ""
        if not docstring:
            problems.append(f"{name} has no docstring.")
        head = f":orphan:\n\n{name}\n{'=' * len(name)}\n\n.. py:module:: {name}\n\n"
        head += _prose(docstring) + "\n\n"
        summary = docstring.partition("\n")[0]
        pages["python"] += f"   * - :doc:`python/{name}`\n     - {summary}\n"
        pages[f"python/{name}"] = head + "".join(_entries(module, cpp_names, problems))
    return pages
