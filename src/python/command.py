#!/usr/bin/python3
"""The `castor` command of the wheel. It becomes the program that the package carries."""

import os
import signal
import sys
from importlib.util import find_spec

# The package is found and not imported, since NumPy takes longer to load than most commands run.
package = find_spec("castor_mpc")
if package is None or package.origin is None:
    sys.exit("castor: the package castor_mpc is not installed")
# Python ignores this signal, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "_native/castor"), ["castor", *sys.argv[1:]])
