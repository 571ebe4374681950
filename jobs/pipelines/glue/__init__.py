"""The file of Composer's GLUE script as a pipeline, and its table of scores."""
