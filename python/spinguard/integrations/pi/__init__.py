"""The extension for the Pi coding agent. `extension.js` relays Pi's events to a child process, which decides."""
