"""Errors that users can act on. The command line prints them without a traceback."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class HsbError(Exception):
    """Something that the user can put right; the message says what."""


class RecipeError(HsbError):
    """A recipe, or an override of one, is not valid."""


class DataError(HsbError):
    """An image, annotation or data set cannot be used."""


class ModelError(HsbError):
    """A model file cannot be used."""


class PluginError(HsbError):
    """A plugin is missing, or broke its contract."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest one, and the choices."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{hint}Choices: {', '.join(choices[:30]) or 'none'}{', ...' * (len(choices) > 30)}."


def located(problem: BaseException) -> str:
    """A plugin's exception, with the last line that it reached in the file where it entered."""
    ours = ("hsb_core", "pluggy", "importlib")
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(problem.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(ours)
    ]
    own = [f" ({file}, line {line})" for file, line in frames if file == frames[0][0]]
    return f"{type(problem).__name__}: {problem}{''.join(own[-1:])}"
