"""Lets `matmul` and `linear` take a formula's function as their epilogue.

Each pair is an operator of its own, which is defined when it is first called.
"""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from kiln import _catalogue, _definitions, _native
from kiln._catalogue import Operator

Function: TypeAlias = Callable[..., Any]
PRODUCTS = ("matmul", "linear")


class Epilogues:
    """`make` gives an operator's function; it also takes the suffix of the epilogue's build."""

    def __init__(self, make: Callable[[Operator, str], Function]) -> None:
        self._make = make
        self._operators: dict[str, tuple[Operator, str]] = {}
        # torch.compile reads a module's attributes afresh, but a dict's items only once.
        self._fused = types.ModuleType("kiln_fused")

    def add(self, function: Any, operator: Operator, suffix: str) -> None:
        function._kiln_key = operator.name + suffix
        self._operators[function._kiln_key] = operator, suffix

    def extend(
        self, functions: Mapping[str, Function], once: Callable[[Function], Function] = lambda f: f
    ) -> dict[str, Function]:
        """Returns `functions` with a `matmul` and a `linear` that also take an epilogue.

        `once` wraps the function that defines a fused operator, so that a tracer does not enter it.
        """

        def define(product: str, key: str) -> str:
            return self._define(product, key)

        longer = {name: self._wrap(name, functions[name], once(define)) for name in PRODUCTS}
        return {**functions, **longer}

    def _define(self, product: str, key: str) -> str:
        name = f"{product}_then_{key}"
        if not hasattr(self._fused, name):
            with _definitions.LOCK:
                if key not in self._operators:
                    raise TypeError(f"{product}: its epilogue must be a formula of the same module")
                if not hasattr(self._fused, name):
                    operator, suffix = self._operators[key]
                    fused = _native.fuse(operator.handle, product == "linear")
                    setattr(self._fused, name, self._make(_catalogue.read_operator(fused), suffix))
        return name

    def _wrap(self, name: str, plain: Function, define: Function) -> Function:
        fused = self._fused

        @functools.wraps(plain)
        def product(*arguments: Any, **named: Any) -> Any:
            if len(arguments) < 3 or not isinstance(arguments[2], types.FunctionType):
                return plain(*arguments, **named)
            a, b, epilogue, *further = arguments
            function = getattr(fused, define(name, getattr(epilogue, "_kiln_key", "")))
            return function(a, b, *further, **named)

        return product
