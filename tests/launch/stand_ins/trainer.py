"""A stand-in for `python -m seldjax train`. It runs until it is signalled or told how to exit."""

import json
import os
import signal
import sys
import time
from pathlib import Path

home = Path(os.environ["SELDJAX_HOME"])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
print(f"training on {home.name}", flush=True)
(home / "partial").write_text(json.dumps({"pid": os.getpid(), "arguments": sys.argv[1:]}))
(home / "partial").replace(home / "trainer.json")
try:
    while not (orders := list(home.glob("exit-*"))):
        time.sleep(0.02)
    sys.exit(int(orders[0].name.removeprefix("exit-")))
finally:
    print("last words", flush=True)
