"""Work on recorded videos: finding them, answering one of any length, and the overnight job."""
