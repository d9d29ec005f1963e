import sys

from netready.cli import main

sys.exit(main())
