"""From a path or hub name to token windows: sources → files → rows → windows."""
