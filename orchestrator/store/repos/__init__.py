"""Git repositories on disk. Everything here blocks, so call it on a thread."""
