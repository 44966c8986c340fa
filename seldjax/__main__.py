import sys

from seldjax.main import main

sys.exit(main())
