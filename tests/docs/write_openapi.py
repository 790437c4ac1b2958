"""Rewrites docs/openapi.json: `make openapi`."""

import json
from pathlib import Path

from regretless.server.api.app import create_app
from regretless.server.settings import Settings

if __name__ == "__main__":
    document = json.dumps(create_app(Settings()).openapi(), indent=1)
    (Path(__file__).parents[2] / "docs" / "openapi.json").write_text(document + "\n")
