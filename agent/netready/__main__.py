import sys

from netready.commands import main

sys.exit(main())
