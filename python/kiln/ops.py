"""The operator library, on NumPy and CuPy arrays."""

from kiln import _arrays, _catalogue, _functions, _lists

_functions.publish(globals(), _arrays.EPILOGUES.extend(_arrays.make_functions(_catalogue.LIBRARY)))
_functions.publish(globals(), _lists.clipping(_arrays.FRAMEWORK))
