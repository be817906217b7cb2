"""The optimizer contract, and one file for each built-in method."""
