"""The papers' systems in PyTorch, to be timed against. Nothing else imports torch."""
