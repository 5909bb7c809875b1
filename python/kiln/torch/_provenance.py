"""Where a tensor comes from, in the graph that `torch.compile` is making."""

import operator
from typing import Any

import torch
from torch.fx import Node

_aten = torch.ops.aten


def _node_of(tensor: Any) -> Node | None:
    """Returns the tensor's graph node, or None in a pass that builds no graph."""
    from torch.fx.experimental import proxy_tensor

    mode = proxy_tensor.get_proxy_mode()
    if mode is None:
        return None
    torch._sync(tensor)  # type: ignore[attr-defined, no-untyped-call]
    slot = proxy_tensor.get_proxy_slot(
        torch._from_functional_tensor(tensor.elem), mode.tracer, None
    )
    return None if slot is None else slot.proxy.node


def _views(tensor: torch.Tensor) -> list[Node]:
    """The tensor's node, and the nodes of all that it is a view of, outward."""
    node = _node_of(tensor)
    chain = [] if node is None else [node]
    while chain and getattr(_producer(chain[-1]).target, "is_view", False):
        chain.append(_producer(chain[-1]).all_input_nodes[0])
    return chain


def _producer(node: Node) -> Node:
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def origin(tensor: Any) -> str:
    """Returns "input" for the caller's memory, "made" for a result in the graph, or "unknown"."""
    chain = _views(tensor)
    was_written = torch._functionalize_has_data_mutation  # type: ignore[attr-defined]
    if not chain or was_written(tensor.elem):
        return "unknown"
    return "input" if chain[-1].op in ("placeholder", "get_attr") else "made"


def is_unsafe_to_write(tensor: torch.Tensor) -> bool:
    """Whether Inductor mishandles the tensor as an argument that an operator writes.

    It cannot compile a view of a result in another dtype. And it replaces `zeros + x` or `ones * x`
    by `x` whatever their strides, and then copies that by the old strides, which permutes it.
    """
    chain = _views(tensor)
    if any(node.target is _aten.view.dtype for node in chain):
        return chain[-1].op != "placeholder"
    arithmetic = (_aten.add.Tensor, _aten.sub.Tensor, _aten.mul.Tensor, _aten.div.Tensor)
    pending, seen = chain[-1:], set()
    while pending:
        node = pending.pop()
        value = node.meta.get("val")
        if node in seen or not isinstance(value, torch.Tensor) or value.dim() < 2:
            continue
        seen.add(node)
        if node.target in arithmetic and any(
            _is_restrided(o.meta.get("val"), value) for o in node.all_input_nodes
        ):
            return True
        if node.target in arithmetic or len(node.all_input_nodes) == 1:
            pending += node.all_input_nodes
    return False


def _is_restrided(operand: Any, result: torch.Tensor) -> bool:
    # As text, symbolic sizes compare with no guard.
    return (
        isinstance(operand, torch.Tensor)
        and str(operand.shape) == str(result.shape)
        and str(operand.stride()) != str(result.stride())
    )
