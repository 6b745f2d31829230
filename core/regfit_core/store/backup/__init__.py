"""Backup and restore of Redis and the file storage together, as one zip archive."""
