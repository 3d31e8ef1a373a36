"""Tools for the web: fetch, search, the browser and further hosts for the sandbox."""
