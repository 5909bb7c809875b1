"""The `kiln` command."""

import os
import sys

from kiln._paths import COMMAND


def main() -> None:
    os.execv(COMMAND, [str(COMMAND), *sys.argv[1:]])


if __name__ == "__main__":
    main()
