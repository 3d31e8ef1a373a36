"""The model server, with the routes that list its models."""

from urllib.parse import unquote

from tests.servers import models


class Catalog(models.ModelServer):
    """Set `offers` to None for a server with no list. `aliases` are found by name, but not listed."""

    def __init__(self, offers=("claude-sonnet-5-5", "gpt-6.1-terra"), aliases=(), **options):
        super().__init__(**options)
        self.offers, self.aliases = offers, aliases

    def _look_up(self, path, headers):
        if self.offers is None or not path.startswith("/v1/models"):
            return super()._look_up(path, headers)
        service = self.service or models.Compatible()
        try:
            if not service.lists_to_anyone:
                self._admit(headers)
        except models.Refusal as refusal:
            return refusal.status, {"error": {"message": refusal.reason}}
        if not (name := unquote(path.partition("?")[0].removeprefix("/v1/models").lstrip("/"))):
            return 200, {"data": [{"id": service.prefix + model} for model in self.offers] or None}
        return (200, {"id": name}) if name in (*self.offers, *self.aliases) else (404, {"error": "No such model"})
