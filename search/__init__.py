"""Finding moments in videos by words or by a picture: the index, the search, and its sheet."""
