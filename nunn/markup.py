"""Fills templates. Whatever goes into a page or a drawing is escaped."""

from functools import cache
from typing import Any

from markupsafe import Markup


@cache
def _environment(*packages: str, autoescape: bool) -> Any:
    import jinja2  # here, since it would slow `import nunn`

    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(list(map(jinja2.PackageLoader, packages))),
        autoescape=autoescape,
        keep_trailing_newline=not autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> Markup:
    """The result may go into another template as it is."""
    environment = _environment("nunn.drawing", "nunn.pages", autoescape=True)
    return Markup(environment.get_template(template).render(values))


def render_code(template: str, **values: Any) -> str:
    """Source code. Its template has to write users' text as its own language's literals."""
    environment = _environment("nunn.formats", autoescape=False)
    return str(environment.get_template(f"{template}.jinja").render(values))
