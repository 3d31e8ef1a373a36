"""Documents and web pages as Markdown. The service uses `conversion` and `paging`; the rest runs in a child process."""
