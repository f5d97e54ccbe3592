"""The version, apart from the package's front page so that modules can read it without importing upwards."""

__version__ = "0.2.0"
