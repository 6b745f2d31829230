"""Request data: files are sent unchanged, and in-memory data as JSON or Arrow."""
