"""Dataset layouts, the feature cache, the store and its pipelines."""
