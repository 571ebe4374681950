"""Jobs, their lifecycle, and templates."""
