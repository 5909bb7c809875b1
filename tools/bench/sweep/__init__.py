"""Operators on shapes and layouts that are drawn from a seed, beside the peers and the byte limit.

`drawing` makes the cases, `operators` has each side's code, and `running` checks and times them.
"""
