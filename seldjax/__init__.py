"""seldjax finds which sounds occur in a recording, when, and from where."""
