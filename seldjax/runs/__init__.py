"""The run folder: what it holds, who may write it, and its logs."""
