"""The abnormalities that a simulated stomach can be given. Light enough for the command line to import."""

from enum import StrEnum


class Abnormality(StrEnum):
    HIATAL_HERNIA = "hiatal-hernia"
    HOURGLASS = "hourglass"
    COMPRESSION = "compression"
