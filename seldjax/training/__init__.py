"""The one trainer. It serves both tasks and knows neither."""
