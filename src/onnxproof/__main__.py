"""`python -m onnxproof`."""

import sys

from onnxproof.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
