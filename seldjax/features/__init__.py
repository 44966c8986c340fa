"""From audio to the networks' input maps."""
