"""A layer for each operator of the library."""

from kiln import _catalogue, _functions
from kiln.torch import _layers, _wrappers

_functions.publish(
    globals(), _layers.make_layers(_catalogue.LIBRARY, _wrappers.LIBRARY, like_pytorch=True)
)
