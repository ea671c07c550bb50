"""The report as one HTML file, which needs no network. The scripts beside this file draw it."""

import importlib.util
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

_SCRIPTS = ("parts", "overview", "kernels", "mpi", "timeline", "run", "main")


def render_page(data: dict[str, Any]) -> str:
    def own(name: str) -> str:
        return files(__name__).joinpath(name).read_text("utf-8")

    pieces = {
        "style": own("page.css"),
        # With no < in it, no name can end the element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "scripts": "\n".join(own(f"{name}.js") for name in _SCRIPTS),
        "plotly": _plotly_script(),
    }
    return re.sub(r"/\* (\w+) \*/", lambda mark: pieces[mark[1]], own("page.html"))


def _plotly_script() -> str:
    """Read from the package's files, since importing it is slow."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise OSError(None, "the package plotly is missing")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
