"""Jobs in container images, under Podman or Docker."""
