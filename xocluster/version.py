"""The release number."""

__version__ = "0.9.0"
