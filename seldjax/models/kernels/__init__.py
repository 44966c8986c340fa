"""Faster forms of common operations. The backend chooses; each is tested against the plain one."""
