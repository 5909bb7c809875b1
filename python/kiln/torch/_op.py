"""One `torch.ops.kiln` operator, and its kernels in the dispatcher."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln import _catalogue, _definitions, _native
from kiln._catalogue import ALL_OUTPUTS, Binding, Operator
from kiln._foreign_writes import count_versions
from kiln._framework import Entry, Framework
from kiln.torch import _autograd, _batching, _direct, _fake, _sharding
from kiln.torch._form import Form
from kiln.torch._framework import BELOW_DISPATCHER, FOR_CALLS, PROFILED, REGISTRY
from kiln.torch._signature import Signature

# They have a backward from the output, but PyTorch's own operators of these names save their input.
_SAVE_ONLY_INPUT = "relu6", "hardtanh", "selu"


class Op(Form):
    def __init__(
        self,
        operator: Operator,
        name: str,
        signature: Signature,
        *,
        tensor_scalars: bool = False,
        order: int = 0,
        in_place: bool = False,
    ) -> None:
        self.operator = operator
        self.name = name
        self.signature = signature
        self.order = order
        self.in_place = in_place
        self._binding = Binding(
            operator.handle,
            BELOW_DISPATCHER,
            Entry.ARRAYS,
            signature.names,
            tensor_scalars,
            order,
            in_place=in_place,
            profiled_as=f"kiln::{name}",
        )
        is_unary = (
            order == 0 and not in_place and len(signature.tensors) == 1 == operator.num_outputs
        )
        self.saves_result = (
            is_unary and operator.has_backward_from_output and name not in _SAVE_ONLY_INPUT
        )
        self.may_have_mask = is_unary and operator.is_formula and not operator.roles
        self._parts: dict[tuple[str, ...], Op] = {}
        self._bound: dict[tuple[Entry, int, bool], Callable[..., Any]] = {}
        self._backward: Op | None = None
        self.overload = self._define("Tensor" if tensor_scalars else "")

    def native(
        self, entry: Entry, wanted: int = ALL_OUTPUTS, saves: bool = False
    ) -> Callable[..., Any]:
        if (entry, wanted, saves) not in self._bound:
            framework = PROFILED if saves else BELOW_DISPATCHER
            if entry == Entry.SHORTCUT:
                framework = self._for_shortcuts()
            binding = self._binding._replace(
                framework=framework, entry=entry, wanted=wanted, saves=saves
            )
            if saves and self.order:
                binding = binding._replace(names=("saved", *binding.names))
            if self.order == 0 and not self.in_place:
                binding = binding._replace(
                    differentiate=functools.partial(_autograd.differentiate, self)
                )
            self._bound[entry, wanted, saves] = binding.bind()
        return self._bound[entry, wanted, saves]

    def backward(self) -> "Op":
        if self._backward is not None:
            return self._backward
        with _definitions.LOCK:
            if self._backward is None:
                self._backward = Op(
                    self.operator,
                    f"{self.name}_backward",
                    self.signature.backward(takes_absent=self.operator.takes_absent_gradients),
                    tensor_scalars=self._binding.tensor_scalars,
                    order=self.order + 1,
                )
            return self._backward

    def part(self, *suffixes: str) -> "Op":
        if suffixes not in self._parts:
            with _definitions.LOCK:
                if suffixes not in self._parts:
                    described = _native.describe_part(self.operator.handle, *suffixes)
                    formula = _catalogue.read_operator(described)
                    parameters = tuple(
                        p._replace(default=_catalogue.REQUIRED) for p in formula.parameters
                    )
                    name = "_".join([self.name, *suffixes])
                    self._parts[suffixes] = Op(
                        formula, name, Signature(parameters, formula.num_outputs)
                    )
        return self._parts[suffixes]

    def go_past_dispatcher(self, target: Any) -> None:
        """See `_direct`. A call that needs a gradient still goes through the dispatcher."""
        is_forward = self.order == 0 and not self.in_place and not self._binding.tensor_scalars
        binding = self._binding._replace(framework=self._for_shortcuts(), entry=Entry.SHORTCUT)
        _direct.install(self, target, binding.bind() if is_forward else None)

    def _for_shortcuts(self) -> Framework:
        autocast = (torch._C._is_any_autocast_enabled,) if self._autocasts() else ()
        return FOR_CALLS._replace(thread_vetoes=FOR_CALLS.thread_vetoes + autocast)

    def pack(self, results: Any, wanted: int, arguments: tuple[Any, ...]) -> Any:
        """A backward's wanted results, as its schema has them."""
        like = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
        found = iter(results)
        outputs = range(self.signature.num_outputs)
        packed = tuple(next(found) if wanted >> i & 1 else like.new_empty(0) for i in outputs)
        return packed if len(packed) > 1 else packed[0]

    def _autocasts(self) -> bool:
        return self.operator.autocast != "keep" and self.order == 0 and not self.in_place

    def _define(self, overload: str) -> Any:
        name = f"{self.name}.{overload}" if overload else self.name
        schema = self.signature.schema(
            in_place=self.in_place, last="int _wanted" if self.order else ""
        )
        REGISTRY.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
        defined = getattr(getattr(torch.ops.kiln, self.name), overload or "default")
        self.go_past_dispatcher(defined)
        REGISTRY.impl(name, self._compute, "CPU")
        REGISTRY.impl(name, self._compute, "CUDA")
        REGISTRY.impl(
            name, functools.partial(_autograd.dispatch, self), "Autograd", with_keyset=True
        )
        torch.library.register_fake(f"kiln::{name}", self._fake, lib=REGISTRY)
        if self.in_place:
            REGISTRY.impl(name, self._count_version, "ADInplaceOrView", with_keyset=True)
        else:
            rule = functools.partial(_batching.rule, self)
            torch.library.register_vmap(defined, rule, lib=REGISTRY)
        if self._autocasts():
            for device in ["cuda"] if self.operator.autocast == "widen_on_gpu" else ["cuda", "cpu"]:
                REGISTRY.impl(
                    name, functools.partial(self._autocast, device), f"Autocast{device.upper()}"
                )
        return defined

    def _compute(self, *given: Any) -> Any:
        arguments, wanted = self.split(given)
        results = self.native(Entry.ARRAYS, wanted)(*arguments)
        if self.order:
            return self.pack(results, wanted, arguments)
        return None if self.in_place else results

    def _fake(self, *given: Any) -> Any:
        # DTensor runs this before it looks for a rule, and is too slow to import any earlier.
        _sharding.register(self)
        arguments, wanted = self.split(given)
        results = _fake.outputs(self, arguments, wanted)
        if self.order:
            return self.pack(results, wanted, arguments)
        return None if self.in_place else results[0] if len(results) == 1 else tuple(results)

    def _count_version(self, keys: Any, *given: Any) -> None:
        count_versions(given[:1])
        with torch._C._AutoDispatchBelowADInplaceOrView():
            self.overload.redispatch(keys & torch._C._after_ADInplaceOrView_keyset, *given)

    def _autocast(self, device: str, *given: Any) -> Any:
        narrows = self.operator.autocast == "narrow"
        dtype = torch.get_autocast_dtype(device) if narrows else torch.float32

        def cast(argument: Any) -> Any:
            is_tensor = isinstance(argument, torch.Tensor) and argument.device.type == device
            if is_tensor and argument.is_floating_point() and argument.dtype != torch.float64:
                return argument.to(dtype)
            return argument

        key = getattr(torch._C.DispatchKey, f"Autocast{device.upper()}")
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
            last = self.signature.parameters[-1]
            if narrows or last.kind != "dtype" or not last.is_optional:
                return self.overload(*map(cast, given))
            # It gives a wide result with no wide copy of its input.
            *rest, chosen = self.signature.complete(given)
            if chosen is None and given[0].device.type == device:
                chosen = torch.promote_types(given[0].dtype, dtype)
            return self.overload(*rest, chosen)
