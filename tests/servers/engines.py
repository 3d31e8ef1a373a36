"""SearXNG, Brave Search and Tavily on loopback. Each refuses what its documentation says that it refuses."""

import json
from urllib.parse import parse_qs, urlsplit

from tests.servers.sites import Site

KEY = "search-key-0123456789abcdef"


class Engine(Site):
    """`found` holds each result's title, address and excerpt. A `fault` is a status and a body, in their place."""

    def __init__(self, service):
        super().__init__({"/search": lambda request: self._answer(getattr(self, f"_{service}"), request)})
        self.found, self.fault, self.queries = [("Bolts &amp; nuts", "https://shop.example/b", "12 cents")], None, []
        self.table = {"service": service, "url": self.url}

    def _answer(self, service, request):
        asked = {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}
        status, body = self.fault or service(request, asked)
        return "application/json", body if isinstance(body, str) else json.dumps(body), status

    def _results(self, query, excerpt):
        self.queries.append(query)
        return [dict(zip(("title", "url", excerpt), one, strict=True)) for one in self.found]

    def _searxng(self, request, asked):
        if asked.get("format") != "json":
            return 200, "<html>"
        return 200, {"query": asked["q"], "results": self._results(asked["q"], "content"), "unresponsive_engines": []}

    def _brave(self, request, asked):
        if request.headers["x-subscription-token"] != KEY:
            return 422, {"type": "ErrorResponse", "error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "status": 422}}
        if len(asked["q"]) > 400 or len(asked["q"].split()) > 50 or not 1 <= int(asked.get("count", 20)) <= 20:
            return 422, {"type": "ErrorResponse", "error": {"code": "VALIDATION", "status": 422}}
        results = self._results(asked["q"], "description")
        return 200, {"type": "search"} | ({"web": {"type": "search", "results": results}} if results else {})

    def _tavily(self, request, asked):
        if request.headers["authorization"] != f"Bearer {KEY}":
            return 401, {"detail": {"error": "Unauthorized"}}
        if request.command != "POST" or not 0 <= (body := json.loads(request.body)).get("max_results", 5) <= 20:
            return 400, {"detail": {"error": "Bad request"}}
        return 200, {"query": body["query"], "results": self._results(body["query"], "content")}
