"""Readings of GPUs: NVML for most, and for tensor cores its GPM, or DCGM on cards before Hopper."""
