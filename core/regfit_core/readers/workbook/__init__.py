"""Reads xlsx, xls and ods workbooks."""
