"""Forms. They map fields to and from a spec or an action, which does the checking."""
