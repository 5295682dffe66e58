"""Time and peak memory of a whole process."""

import subprocess
import sys
from pathlib import Path

QIIME = Path(sys.executable).with_name("qiime")

# A child's peak memory starts at its parent's, so a small process stands between them.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stderr=subprocess.STDOUT, check=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, usage.ru_maxrss / 1024, file=sys.stderr)
"""


def measure(*command):
    """Seconds, peak megabytes and the output of a command."""
    launched = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launched, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout)
    seconds, megabytes = map(float, done.stderr.split())
    return seconds, megabytes, done.stdout
