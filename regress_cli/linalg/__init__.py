"""Linear algebra and distributions. Nothing here knows about models or files."""
