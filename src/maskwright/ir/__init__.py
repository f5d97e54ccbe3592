"""The grammar IR that every front end produces, and its flat form for the core."""
