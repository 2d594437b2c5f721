"""What to fix first. Each rule is a small function; docs/findings.md describes them all."""
