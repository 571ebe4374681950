"""Moving files between a user's machine and the server. Both ends share the checksums and the framing."""
