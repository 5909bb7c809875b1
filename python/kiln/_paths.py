"""The C++ install that the package carries."""

from pathlib import Path

_PREFIX = Path(__file__).parent
COMMAND = _PREFIX / "bin/kiln"


def include_directory() -> Path:
    """Returns the directory of Kiln's C++ headers, which holds `kiln/kiln.h`.

    Pass it to a C++ compiler with `-I`.
    """
    return _PREFIX / "include"


def cmake_directory() -> Path:
    """Returns the directory of Kiln's CMake package files.

    Set `kiln_DIR` to it, so that `find_package(kiln)` finds the libraries in this Python package:

        cmake -B build -Dkiln_DIR="$(python -c 'import kiln; print(kiln.cmake_directory())')"
    """
    return _PREFIX / "lib/cmake/kiln"
