import sys

from fastlite.tools.cli import main

sys.exit(main())
