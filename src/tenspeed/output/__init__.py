"""What any feature shows or sends with: tables, Markdown, JUnit, JSON, Slack, mail, GitHub."""
