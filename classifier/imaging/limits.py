"""Size limits for a single image and for an archive."""

from dataclasses import dataclass

from classifier.imaging.radiograph import Unreadable


class TooLarge(Unreadable):
    """The file exceeds a limit, which the message states."""


@dataclass(frozen=True)
class Limits:
    film_bytes: int = 200 * 10**6
    film_pixels: int = 100 * 10**6
    archive_files: int = 10_000
    archive_bytes: int = 20 * 10**9

    def check_film_bytes(self, size: int) -> None:
        if size > self.film_bytes:
            raise TooLarge(
                f"The file is larger than the limit of {describe_bytes(self.film_bytes)} per image."
            )

    def check_film_pixels(self, width: int, height: int) -> None:
        if width * height > self.film_pixels:
            raise TooLarge(
                f"The image has {width:,} x {height:,} pixels, "
                f"more than the limit of {self.film_pixels / 10**6:g} megapixels."
            )


DEFAULT_LIMITS = Limits()


def describe_bytes(size: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.4g} {unit}"
    return f"{size} bytes"
