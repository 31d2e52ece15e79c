"""How the library behaves in a host process, for every entry point."""
