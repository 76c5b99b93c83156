"""The additive model of a table: its options, its input, and its fitted shapes as terms."""
