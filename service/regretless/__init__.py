"""Durable online learning over HTTP, with every counter beside its bound."""

__version__ = "0.1.0"
