"""What hooks and plugins start: `python -I -S entry.py HOST [serve]`. The work is in `process.py`.

Python compiles a script anew at each start, so this one is short.
"""

import gc
import os
import sys

if __name__ == "__main__":
    try:
        gc.disable()
        # Last, so that nothing beside the package can stand in for the standard library.
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
        from loopbreak.hosts import process

        process.as_whole_process(process.main, *sys.argv[1:])
    finally:
        os._exit(0)
