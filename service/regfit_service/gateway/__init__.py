"""Serves a WSGI application over granian's ASGI, with read timeouts and disconnect detection."""
