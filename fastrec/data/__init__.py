"""Tables of ratings and tags, their ids and attributes, and where they come from."""
