"""How the native module treats PyTorch's tensors."""

import functools

import torch
from torch.autograd import forward_ad

from kiln import _native
from kiln._foreign_writes import count_versions
from kiln._framework import DTYPE_NAMES, Framework, Sizes

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"kiln.torch needs PyTorch 2.11 or later, not {torch.__version__}")

DTYPES: dict[str, torch.dtype] = {
    short_name: getattr(torch, name) for name, short_name in DTYPE_NAMES.items()
}


# Holds every definition, for as long as the process lives.
REGISTRY = torch.library.Library("kiln", "FRAGMENT")


def _refuse(array: object) -> tuple[object, int, bool]:
    raise TypeError(f"it is a {type(array).__name__}, not a torch.Tensor")


def _empty(like: torch.Tensor, shape: Sizes, strides: Sizes, dtype: str) -> torch.Tensor:
    if dtype not in DTYPES:
        raise _native.Error(f"the result is {dtype}, which PyTorch lacks")
    return like.new_empty_strided(shape, strides, dtype=DTYPES[dtype])


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


# The kernels that the dispatcher calls use this framework.
BELOW_DISPATCHER = Framework(_refuse, _empty, torch.empty_like)

# This one reports calls to the profiler itself, as no dispatcher does it for them.
PROFILED = BELOW_DISPATCHER._replace(
    is_profiling=functools.partial(getattr, torch.autograd.profiler, "_is_profiler_enabled"),
    profiler_event=torch._C._profiler._RecordFunctionFast,
)

# Launches and calls use these to bypass the dispatcher when it would only select that kernel.
FOR_LAUNCHES = PROFILED._replace(
    mark_written=torch._C._increment_version,
    plain_types=(torch.Tensor, torch.nn.Parameter),
    thread_vetoes=(
        torch._C._is_torch_function_mode_enabled,
        torch._C._len_torch_dispatch_stack,
        torch._C._is_tracing,
    ),
    records_gradients=torch.is_grad_enabled,
    # Inductor's allocator, which also goes past the dispatcher.
    empty_on_gpu=torch._C._dynamo.guards._empty_strided_cuda,  # type: ignore[attr-defined]
)
FOR_CALLS = FOR_LAUNCHES._replace(
    mark_written=count_versions,
    thread_vetoes=(
        *FOR_LAUNCHES.thread_vetoes,
        torch._C._are_functorch_transforms_active,
        in_forward_mode,
    ),
)


def is_checkpointed() -> bool:
    """Whether this forward may be run again, and must then save the same, under any mode."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return hooks is not None and getattr(hooks[0], "__module__", "") == "torch.utils.checkpoint"


def is_plain(*arguments: object) -> bool:
    """Whether a call on these would be seen by no compiler, mode, transform or subclass."""
    return not (
        torch.compiler.is_compiling()
        or any(veto() for veto in FOR_CALLS.thread_vetoes)
        or any(
            isinstance(argument, torch.Tensor) and type(argument) not in FOR_CALLS.plain_types
            for argument in arguments
        )
    )
