"""The C++ install that the package carries."""

from pathlib import Path

_PREFIX = Path(__file__).parent
COMMAND = _PREFIX / "bin/kiln"


def include_directory() -> Path:
    """Where `kiln/kiln.h` is."""
    return _PREFIX / "include"


def cmake_directory() -> Path:
    """The value of `kiln_DIR` with which CMake finds the package's own libraries."""
    return _PREFIX / "lib/cmake/kiln"
