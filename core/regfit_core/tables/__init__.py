"""The Table type, its column transforms and its summaries."""
