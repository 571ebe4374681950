import sys

from training.recipes.pretrain.program import main

sys.exit(main())
