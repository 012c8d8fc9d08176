"""Web pages: the report, the live view and the drawing pad. None loads anything from outside."""
