"""A stand-in for uv, whose environment's Python is the stand-in trainer."""

import shutil
import sys
from pathlib import Path

if sys.argv[1] == "venv":
    Path(sys.argv[-1], "bin").mkdir()
    Path(sys.argv[-1], "bin/python").symlink_to(shutil.which("trainer"))
elif Path(shutil.which("uv")).with_name("offline").exists():
    sys.exit("error: Failed to fetch")
