"""A MkDocs hook: `<!-- api: PACKAGE -->` becomes the documentation of each of its public names."""

import ast
import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"<!-- api: ([\w.]+) -->", lambda found: _directives(found[1]), markdown)


def _directives(package: str) -> str:
    stub = SOURCE.joinpath(*package.split("."), "__init__.pyi").read_text(encoding="utf-8")
    imports = (node for node in ast.parse(stub).body if isinstance(node, ast.ImportFrom))
    paths = [f"{package}.{node.module}.{name.name}" for node in imports for name in node.names]
    return "\n\n".join(f"::: {path}" for path in sorted(paths, key=lambda p: p.split(".")[-1]))
