"""The operator library's functions."""

from kiln import _functions
from kiln.torch import _wrappers

_functions.publish(globals(), _wrappers.LIBRARY)
