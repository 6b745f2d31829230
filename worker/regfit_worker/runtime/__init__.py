"""Runs Celery's worker so that every job ends exactly once, whichever process fails."""
