"""From a pretraining file to a job spec, with what to expect of the run."""
