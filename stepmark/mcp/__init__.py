"""The workspace as tools for a coding agent. Only `server.py` knows the protocol."""
