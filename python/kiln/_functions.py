"""Makes Python functions with an operator's own signature.

Each has code of its own, not `*args`. That gives it Python's checks and help, costs the least time,
and keeps `torch.compile` from counting all of them against one limit of recompiles.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kiln._catalogue import REQUIRED, Parameter


def make_function(
    name: str,
    parameters: Sequence[Parameter],
    body: str,
    helpers: Mapping[str, object],
    *,
    options: Sequence[str] = (),
) -> Callable[..., Any]:
    """`body` is indented text that may use the parameters and the helpers, by name.

    `options` are further parameters, which are given by name and are None by default.
    """
    names = [parameter.name for parameter in parameters]
    names += ["*"] * bool(options) + [f"{option}=None" for option in options]
    source = (
        f"def enclose({', '.join(helpers)}):\n"
        f" def function({', '.join(names)}):\n{body}\n"
        " return function"
    )
    scope: dict[str, Any] = {}
    exec(compile(source, f"<kiln {name}>", "exec"), globals(), scope)
    function: Callable[..., Any] = scope["enclose"](**helpers)
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Kiln's `{name}`. docs/operators.md describes the library's operators."
    function.__defaults__ = tuple(p.default for p in parameters if p.default is not REQUIRED)
    return function


def publish(scope: dict[str, Any], members: Mapping[str, Any]) -> None:
    """Adds functions, classes or kernels to the module whose globals are `scope`."""
    for member in members.values():
        member.__module__ = scope["__name__"]
    scope.update(members)
    scope["__all__"] = [*scope.get("__all__", ()), *members]
