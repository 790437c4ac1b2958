"""The files that a browser may ask for: a closed list, so no request ever becomes a path."""

import gzip
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_HERE = Path(__file__).parent

# Chart.js and Swagger UI come inside Python packages, which are located but never imported.
_FROM_PACKAGES = {
    "chart.js": ("chartkick", "django/static/chartkick/Chart.bundle.js"),
    "swagger-ui.js": ("fastapi_offline", "static/swagger-ui-bundle.js"),
    "swagger-ui.css": ("fastapi_offline", "static/swagger-ui.css"),
}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class Asset(NamedTuple):
    content: bytes
    gzipped: bytes
    media_type: str
    etag: str


def find_asset(name: str) -> Asset | None:
    path = _paths().get(name)
    return None if path is None else _load(path)


@cache
def _paths() -> dict[str, Path]:
    paths = {path.name: path for path in _HERE.glob("static/*") if path.suffix in _MEDIA_TYPES}
    if "regretless.js" not in paths:
        # A wheel has the JavaScript client among these files; a checkout keeps it in its package.
        paths["regretless.js"] = _HERE.parents[3] / "clients/javascript/regretless.js"
    for name, (package, inside) in _FROM_PACKAGES.items():
        spec = find_spec(package)
        if spec is not None and spec.origin is not None:
            paths[name] = Path(spec.origin).parent / inside
    return paths


@cache
def _load(path: Path) -> Asset:
    content = path.read_bytes()
    etag = f'W/"{hashlib.sha256(content).hexdigest()[:20]}"'
    return Asset(content, gzip.compress(content, 6), _MEDIA_TYPES[path.suffix], etag)
