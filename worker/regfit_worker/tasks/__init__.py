"""One module per job type, with its Celery task and its handler."""
