import sys

from training.recipes.masked_lm.program import main

sys.exit(main())
