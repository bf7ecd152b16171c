"""The member API, the built-in members, learned blends and the adaptive state."""
