"""Numbers and enums in; words, tables, figures and pages out."""
