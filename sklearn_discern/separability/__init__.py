"""How well the classes can be told apart."""
