"""The additive model: a curve for each number, an effect for each category, and a surface for some pairs."""
