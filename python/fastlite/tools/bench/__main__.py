import sys

from fastlite.tools.bench import main

sys.exit(main())
