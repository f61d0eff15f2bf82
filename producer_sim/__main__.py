"""Starts `adbandit-sim`, which is installed even where its extra is not."""

import sys
from importlib.util import find_spec


def main() -> None:
    if not all(map(find_spec, ("matplotlib", "platformdirs", "testcontainers"))):
        sys.exit("Error: the simulator needs the `sim` extra. In a clone, run: pip install '.[sim]'")
    from producer_sim import cli

    cli.main()


if __name__ == "__main__":
    main()
