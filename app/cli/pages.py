"""Commands that write HTML pages."""

COMMANDS = ()
