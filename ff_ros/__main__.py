"""`python -m ff_ros`, which is also how torchrun starts it."""

import sys

from ff_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
