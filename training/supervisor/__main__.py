"""Run as a file, with a spool folder as the argument and the locked claim as standard input."""

import os
import sys

if __name__ == "__main__":
    # Run from a checkout that is not installed, the packages are on no search path.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

    from training.supervisor.supervise import main

    main(sys.argv[1])
    # A thread stuck in a driver or a dead network filesystem must not keep the lock held.
    os._exit(0)
