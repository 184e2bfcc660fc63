from dataclasses import dataclass

from hsb_core.toolkit import Array, Foreground, connected_areas


@dataclass(frozen=True)
class Connected:
    """Each connected area is an object, however small. Pixels that touch at a corner are joined."""

    def separate(self, foreground: Foreground) -> Array:
        return connected_areas(foreground.mask)
