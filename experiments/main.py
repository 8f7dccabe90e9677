"""The main job: `python -m experiments.main FLAGS` is `lamfa run FLAGS`."""

import sys

from lamfa_jax.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    sys.exit(main())
