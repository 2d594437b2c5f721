"""Telling people: Slack and GitHub Actions."""
