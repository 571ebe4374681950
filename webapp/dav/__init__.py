"""Workspaces over WebDAV (RFC 4918, class 1), so that they can be mounted on other machines."""
