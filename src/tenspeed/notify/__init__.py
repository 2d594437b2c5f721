"""Telling people: Slack, mail and GitHub Actions."""
