"""This package offers Kiln's operators as PyTorch operators, for CUDA and CPU tensors.

They work with autograd, autocast, `torch.compile` and CUDA graphs. `load` does the same for your
own formulas. docs/python.md is the manual.

>>> import kiln.torch
>>> y = kiln.torch.silu_mul(gate, up)
"""

from kiln.torch import nn as nn
from kiln.torch import optim as optim
from kiln.torch._library import *  # noqa: F403
from kiln.torch._linear_loss import linear_cross_entropy as linear_cross_entropy
from kiln.torch._patching import PatchReport as PatchReport
from kiln.torch._patching import patch as patch
from kiln.torch._user_files import load as load
from kiln.torch._user_files import load_inline as load_inline
