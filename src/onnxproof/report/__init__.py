"""A result as JSON, Markdown, HTML and terminal text. Untrusted: nothing here decides a verdict."""
