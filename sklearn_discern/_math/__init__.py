"""Array mathematics. Nothing here validates input, stores state or draws."""
