"""The bytes of a dataset: the encoding of its columns, and the interface that stores them."""
