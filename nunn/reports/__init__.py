"""Scores, diagnoses and pictures of models."""
