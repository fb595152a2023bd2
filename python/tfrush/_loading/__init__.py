"""What the adapters for PyTorch, JAX, Keras and `tf.distribute` share. It imports no framework."""
