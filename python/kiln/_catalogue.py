"""The operators and kernels that C++ has defined, as Python names and calls them."""

import keyword
from collections.abc import Callable
from typing import Any, NamedTuple

from kiln import _native
from kiln._framework import Entry, Framework

REQUIRED: Any = object()
ALL_OUTPUTS = -1

# The words that PyTorch's layers do not simply capitalise.
_SPELLINGS = (
    "ReLU ReLU6 PReLU ELU SELU CELU GELU SiLU SwiGLU LogSigmoid RMS FP8 KL JS AdamW SGD MX NVFP4"
)


class Parameter(NamedTuple):
    name: str
    # "tensor", "index", "scalar", "integer", "boolean", "dtype", "choice" for an enum, or "list".
    kind: str
    # The values and names of an enum.
    choices: tuple[tuple[int, str], ...] = ()
    # A dtype is given by Kiln's name for it.
    default: Any = REQUIRED
    # Whether it may be None, even with no such default.
    is_optional: bool = False

    @property
    def described(self) -> tuple[str, str, Any]:
        """Returns the parameter in the form that `_arguments.plain` takes."""
        return self.name, self.kind, self.choices


class Binding(NamedTuple):
    """One way to call an operator. `OperatorCall` in <kiln/operator.h> explains some fields."""

    handle: object
    framework: Framework
    entry: Entry
    # These name every argument, including the gradients.
    names: tuple[str, ...]
    tensor_scalars: bool = False
    order: int = 0
    wanted: int = ALL_OUTPUTS
    in_place: bool = False
    # The shortcut passes its arguments to this function if the call needs a gradient.
    differentiate: Callable[..., Any] | None = None
    # If this is set, a forward returns its results and the tensor that it saves, or None.
    # A backward takes that tensor as its first argument.
    saves: bool = False
    # The name of the call's event in the framework's profiler.
    profiled_as: str = ""

    def bind(self) -> Callable[..., Any]:
        return _native.bind_operator(self)


class Operator(NamedTuple):
    handle: object
    name: str
    parameters: tuple[Parameter, ...]
    num_outputs: int
    has_in_place: bool
    has_tensor_scalars: bool
    autocast: str
    # `Operator::Role` in <kiln/operator.h>, by a parameter's name.
    roles: dict[str, str]
    # Whether its backwards take None for an output that has no gradient.
    takes_absent_gradients: bool
    # Whether it can tell which gradients only repeat another.
    finds_copies: bool
    is_formula: bool
    # Whether it has a backward from the output that is valid for all arguments.
    has_backward_from_output: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def tensor_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters if parameter.kind == "tensor")

    @property
    def layer_name(self) -> str:
        spellings = {word.lower(): word for word in _SPELLINGS.split()}
        if self.name == "cross_entropy":
            return "CrossEntropyLoss"
        return "".join(
            spellings.get(word, word[:1].upper() + word[1:]) for word in self.name.split("_")
        )


class KernelDefinition(NamedTuple):
    handle: object
    name: str
    parameters: tuple[Parameter, ...]


class Catalogue(NamedTuple):
    operators: list[Operator]
    kernels: list[KernelDefinition]


def _python_name(name: str) -> str:
    if not name.isascii():
        raise _native.Error(f"PyTorch takes only ASCII in the name of a parameter, not '{name}'")
    return f"{name}_" if keyword.iskeyword(name) else name


def _read_parameter(
    name: str, kind: str, choices: tuple[tuple[int, str], ...], default: Any = REQUIRED
) -> Parameter:
    names = dict(choices)
    if names and (default is REQUIRED or default in names):
        return Parameter(_python_name(name), "choice", choices, names.get(default, default))
    if default is not REQUIRED and kind in ("scalar", "boolean"):
        default = float(default) if kind == "scalar" else bool(default)
    return Parameter(_python_name(name), kind, choices, default)


def read_operator(described: "_native._Operator") -> Operator:
    handle, name, declared, defaults, outputs, in_place, scalars, autocast = described[:8]
    roles, optional = described[8:10]
    parameters = []
    padded = (REQUIRED,) * (len(declared) - len(defaults)) + defaults
    for parameter, default, is_optional in zip(declared, padded, optional, strict=False):
        read = _read_parameter(*parameter, default)._replace(is_optional=is_optional)
        is_none = is_optional and read.kind != "tensor" and default != default
        parameters.append(read._replace(default=None) if is_none else read)
    return Operator(
        handle,
        name.replace(".", "_"),
        tuple(parameters),
        outputs,
        bool(in_place),
        bool(scalars),
        autocast,
        dict(roles),
        *map(bool, described[10:]),
    )


def read(definitions: "_native.Definitions") -> Catalogue:
    catalogue = Catalogue([*map(read_operator, definitions[0])], [])
    for handle, name, declared in definitions[1]:
        parameters = tuple(_read_parameter(*parameter) for parameter in declared)
        catalogue.kernels.append(KernelDefinition(handle, name, parameters))
    return catalogue


def _with_pytorch_names(operator: Operator) -> Operator:
    first, *rest = operator.parameters
    if first.name != "x":
        return operator
    return operator._replace(parameters=(first._replace(name="input"), *rest))


# Read before any user's file is loaded, whose names would shadow these.
LIBRARY = [_with_pytorch_names(operator) for operator in read(_native.describe_all()).operators]
