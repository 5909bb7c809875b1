"""One `torch.ops.kiln` operator, and its kernels in the dispatcher."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln import _definitions
from kiln._catalogue import ALL_OUTPUTS, Binding, Operator
from kiln._foreign_writes import count_versions
from kiln._framework import Entry
from kiln.torch import _autograd, _fake, _sharding
from kiln.torch._form import Form
from kiln.torch._framework import BELOW_DISPATCHER, FOR_CALLS, REGISTRY
from kiln.torch._signature import Signature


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
        )
        self._bound: dict[tuple[Entry, int, bool], Callable[..., Any]] = {}
        self._backward: Op | None = None
        self.overload = self._define("Tensor" if tensor_scalars else "")

    def native(
        self, entry: Entry, wanted: int = ALL_OUTPUTS, saves: bool = False
    ) -> Callable[..., Any]:
        if (entry, wanted, saves) not in self._bound:
            framework = BELOW_DISPATCHER
            if entry == Entry.SHORTCUT:
                autocast = (torch._C._is_any_autocast_enabled,) if self._autocasts() else ()
                framework = FOR_CALLS._replace(thread_vetoes=FOR_CALLS.thread_vetoes + autocast)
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
        REGISTRY.impl(name, self._compute, "CPU")
        REGISTRY.impl(name, self._compute, "CUDA")
        REGISTRY.impl(
            name, functools.partial(_autograd.dispatch, self), "Autograd", with_keyset=True
        )
        torch.library.register_fake(f"kiln::{name}", self._fake, lib=REGISTRY)
        if self.in_place:
            REGISTRY.impl(name, self._count_version, "ADInplaceOrView", with_keyset=True)
        if self._autocasts():
            for device in ["cuda"] if self.operator.autocast == "widen_on_gpu" else ["cuda", "cpu"]:
                REGISTRY.impl(
                    name, functools.partial(self._autocast, device), f"Autocast{device.upper()}"
                )
        return getattr(getattr(torch.ops.kiln, self.name), overload or "default")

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
            return self.overload(*map(cast, given))
