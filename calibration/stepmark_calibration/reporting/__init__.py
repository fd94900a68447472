"""Figures as sentences, tables, reports and gates."""
