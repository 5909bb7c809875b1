"""This module holds Kiln's operator library for NumPy and CuPy arrays.

Arrays are passed by DLPack with no copy, and the results belong to the same array library as the
arguments. These functions have no gradients; `kiln.torch` has the differentiable ones.

>>> y = kiln.ops.gelu(numpy.linspace(-2, 2, 5))
"""

from kiln import _arrays, _catalogue, _functions, _lists

_functions.publish(globals(), _arrays.EPILOGUES.extend(_arrays.make_functions(_catalogue.LIBRARY)))
_functions.publish(globals(), _lists.clipping(_arrays.FRAMEWORK))
