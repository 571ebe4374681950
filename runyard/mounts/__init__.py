"""Workspaces mounted on this machine, by rclone over WebDAV."""
