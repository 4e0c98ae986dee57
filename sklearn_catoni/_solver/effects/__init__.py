"""Fixed effects: factors with so many levels that they are eliminated from the normal equations."""
