"""This module holds a `torch.nn.Module` for each operator of the library.

If PyTorch has a layer of the same name, Kiln's derives from it and has its constructor and state.
Any other layer takes the operator's tensors in `forward`, and the remaining arguments in its
constructor.

>>> model = torch.nn.Sequential(torch.nn.Linear(64, 256), kiln.torch.nn.SiLUAndMul())
"""

from kiln import _catalogue, _functions
from kiln.torch import _layers, _wrappers

_functions.publish(
    globals(), _layers.make_layers(_catalogue.LIBRARY, _wrappers.LIBRARY, like_pytorch=True)
)
