from runyard.cli.common import AsJson, connect, group, local_time, print_listing

app = group("Saved job specs.")


@app.command("list", epilog="Example: runyard template list --json")
def list_templates(as_json: AsJson = False) -> None:
    """List templates. Launch one with `runyard job run --template NAME`."""
    print_listing(
        connect().templates(),
        {
            "NAME": lambda template: template["name"],
            "TEAM": lambda template: template["team"],
            "OWNER": lambda template: template["owner"],
            "CHANGED": lambda template: local_time(template["updated_at"]),
        },
        as_json=as_json,
        empty="No templates. Save one from the Create Job page.",
    )
