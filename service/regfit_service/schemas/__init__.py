"""The marshmallow schemas that parse requests, serialize responses and describe both in OpenAPI."""
