"""Tables as streams, behind `talweg stream`. Nothing that is learned depends on where the chunks are cut."""
