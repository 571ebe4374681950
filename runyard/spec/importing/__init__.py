"""Another platform's command or file as a job spec. Nothing in it is run, expanded or opened."""

from runyard.spec.importing.draft import Gpus, Imported
from runyard.spec.importing.recognition import translate

__all__ = ["Gpus", "Imported", "translate"]
