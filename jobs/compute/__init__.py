"""Clusters, their nodes, and the sizes in which they are handed out."""
