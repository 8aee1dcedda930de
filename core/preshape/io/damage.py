"""Damage that costs values fails a file, unless the user accepts it. Other damage is a plain warning."""

from preshape.errors import FileError, Warn, option


class Damage(str):
    """A decoder's warning that some pixels or samples are invented, wrong or out of place."""


def damaged_pixels(format_name: str) -> Damage:
    return Damage(f"the {format_name} data is damaged, so part of the picture is wrong")


def refusing_damage(warn: Warn, accept_damaged: bool) -> Warn:
    """The `Warn` that a decoder is given."""

    def warn_or_refuse(message: str) -> None:
        if isinstance(message, Damage) and not accept_damaged:
            raise FileError(f"{message}; {option('accept_damaged', True)} reads it as it is")
        warn(message)

    return warn_or_refuse
