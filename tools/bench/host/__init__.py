"""The `cpu` device beside eager PyTorch and torch.compile, on the same threads.

From tools/bench, run `python3 -m host`. It needs no GPU.
"""
