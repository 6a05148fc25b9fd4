"""Every file that a command or a method writes goes through `writer.Writer`."""
