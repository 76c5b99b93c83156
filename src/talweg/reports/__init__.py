"""What `fit --report`, `explain` and `compare` tell the user, as text or as one self-contained page."""
