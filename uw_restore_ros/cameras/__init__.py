"""One camera's topics: what is read, what is published, and what is said of them."""
