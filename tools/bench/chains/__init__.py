"""Formulas with a reduction in them, as a user would write them, beside torch.compile.

Each module of chains has a C++ file of the same name, with a formula for each chain.
"""
