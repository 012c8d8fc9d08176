"""Fills the templates of pages and drawings. Whatever goes into one is escaped."""

from functools import cache
from typing import Any

from markupsafe import Markup


@cache
def _environment() -> Any:
    import jinja2  # here, since it would slow `import nunn`

    folders = [jinja2.PackageLoader(package) for package in ("nunn.drawing", "nunn.pages")]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> Markup:
    """The result may go into another template as it is."""
    return Markup(_environment().get_template(template).render(values))
