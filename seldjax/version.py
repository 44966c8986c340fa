"""The release. Outputs record it, so that another release makes them again."""

VERSION = "0.7.0"
