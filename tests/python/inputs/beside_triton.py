"""Imports and uses Kiln and Triton, each of which has an LLVM, in the order of the arguments."""

import sys

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def use_kiln():
    import kiln.torch

    assert kiln.torch.relu(torch.tensor([-1.0, 2.0], device=DEVICE)).tolist() == [0, 2]


def use_triton():
    global tl
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def twice(x):
        tl.store(x, 2 * tl.load(x))

    if DEVICE == "cuda":
        x = torch.ones(1, device=DEVICE)
        twice[(1,)](x)
        assert x.item() == 2
    else:
        source = triton.compiler.ASTSource(twice, {"x": "*fp32"})
        assert "st.global" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]


for name in sys.argv[1:]:
    globals()[f"use_{name}"]()
    print(name)
