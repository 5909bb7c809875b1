"""The operator library's functions."""

from kiln import _functions, _lists
from kiln.torch import _wrappers
from kiln.torch._framework import FOR_CALLS

_functions.publish(globals(), _wrappers.LIBRARY)
_functions.publish(globals(), _lists.clipping(FOR_CALLS))
