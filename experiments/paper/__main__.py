"""`python -m experiments.paper FLAGS`; `--help` lists them."""

import sys

from experiments.paper.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
