"""Kiln's operators as PyTorch operators. docs/python.md is the manual."""

from kiln.torch import nn as nn
from kiln.torch._library import *  # noqa: F403
from kiln.torch._user_files import load as load
