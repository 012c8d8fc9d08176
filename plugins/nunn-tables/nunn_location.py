"""A column type for places on Earth, in cells such as `48.8566, 2.3522`."""

from math import pi

import nunn
from nunn.formulas import Value, cos, sin

_DEGREES = r"[-+]?\d{1,3}\.\d+"


class Location(nunn.ColumnType):
    """A latitude and a longitude, in degrees."""

    name = "location"
    parts = ("latitude", "longitude")
    pattern = rf"(?P<latitude>{_DEGREES}) *[,;] *(?P<longitude>{_DEGREES})"
    expected = "a latitude and a longitude, such as 48.86, 2.35"

    def derived_features(self, *parts: Value) -> dict[str, Value]:
        """The point on a sphere, on which the longitudes 179 and -179 are neighbours."""
        latitude, longitude = (degrees * (pi / 180) for degrees in parts)
        return {
            "x": cos(latitude) * cos(longitude),
            "y": cos(latitude) * sin(longitude),
            "z": sin(latitude),
        }


@nunn.hookimpl
def nunn_column_types() -> list[type[nunn.ColumnType]]:
    return [Location]
