"""One small module per host. Each imports its own host, so this package imports none."""
