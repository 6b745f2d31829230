"""Keeping within the memory and the disk: quotas, and reclaiming what was deleted."""
