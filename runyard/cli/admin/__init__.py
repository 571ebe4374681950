from runyard.cli.admin import cluster, image, instance, node, quota, reports, retention, user
from runyard.cli.common import group

app = group(
    "Run the server: users, clusters, nodes, quotas, instance types, images, storage, retention and usage."
)
app.add_typer(user.app, name="user")
app.add_typer(cluster.app, name="cluster")
app.add_typer(node.app, name="node")
app.command(epilog="Example: runyard admin quota vision --gpus 16")(quota.quota)
app.add_typer(instance.app, name="instance")
app.add_typer(image.app, name="image")
app.add_typer(retention.app, name="retention")
app.command(epilog="Example: runyard admin teams --json")(reports.teams)
app.command(epilog="Example: runyard admin storage --measure")(reports.storage)
app.command(epilog="Example: runyard admin usage --since 2026-01-01 --by team --csv > usage.csv")(
    reports.usage
)
