"""A client of Canvass, which answers typed questions with probabilities."""

import pkgutil

from canvass.answers import Answer, CanvassError, Reply
from canvass.client import AsyncClient, Client
from canvass.local import serve
from canvass.questions import choice, multi, score, yes_no

# Code that is generated from canvass.proto is the package `canvass.v1`, in a folder of its own.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Answer",
    "AsyncClient",
    "CanvassError",
    "Client",
    "Reply",
    "choice",
    "multi",
    "score",
    "serve",
    "yes_no",
]
