"""The lock under which files are loaded and operators are defined.

A fork waits for it, so that a child inherits neither a locked lock nor half a definition.
"""

import os
import threading

LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
