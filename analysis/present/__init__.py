"""Presents the results of `stats` as sentences, tables, figures and report pages."""
