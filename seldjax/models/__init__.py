"""The networks, as Flax NNX modules. Arrays are channel-last."""
