"""Reading users' files: bytes, text and images."""
