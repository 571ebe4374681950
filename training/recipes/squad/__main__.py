import sys

from training.recipes.squad.program import main

sys.exit(main())
