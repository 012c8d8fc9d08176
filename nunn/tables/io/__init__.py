"""Turns files and Python objects into tables. No cell is interpreted here."""
