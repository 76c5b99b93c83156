"""How a table's columns become features and a target."""
