"""The model server, with the routes that list its models."""

from urllib.parse import unquote

from tests.servers import models


class Catalog(models.ModelServer):
    """Set `offers` to None for a server with no list. `aliases` are found by name, but not listed."""

    def __init__(self, offers=("claude-sonnet-5-5", "gpt-6.1-terra"), aliases=(), **options):
        super().__init__(**options)
        self.offers, self.aliases = offers, aliases
        self._http.RequestHandlerClass, self._http.look_up = _Handler, self._look_up

    def _look_up(self, path, headers):
        if self.offers is None or not path.startswith("/v1/models"):
            return 404, "404 page not found"
        if self.key and headers["Authorization"] != f"Bearer {self.key}":
            return 401, {"error": {"message": f"Incorrect API key: {headers['Authorization']}"}}
        if not (name := unquote(path.partition("?")[0].removeprefix("/v1/models").lstrip("/"))):
            return 200, {"data": [{"id": model} for model in self.offers] or None}
        return (200, {"id": name}) if name in (*self.offers, *self.aliases) else (404, {"error": "No such model"})


class _Handler(models._Handler):
    def do_GET(self):
        status, body = self.server.look_up(self.path, self.headers)
        self.send(status, {}, body)
