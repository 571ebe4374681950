import sys

from training.recipes.glue.program import main

sys.exit(main())
