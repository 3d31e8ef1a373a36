"""Tools for the web beyond `fetch`: further hosts for the sandbox, search and the browser."""
