"""The same plain kernels in Kiln and in Triton, line for line alike and with no hints.

A group of twins is a pair of files. `NAME.cpp` has the Kiln kernels. `NAME.py` has the Triton
kernels of the same names, and declares the arguments that both sides get. `catalogue.py` lists the
groups.
"""
