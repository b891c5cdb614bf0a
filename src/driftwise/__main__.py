import sys

from driftwise.cli.app import main

sys.exit(main())
