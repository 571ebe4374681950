from runyard.cli.common import group

app = group("The model registry.")
