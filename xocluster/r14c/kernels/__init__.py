"""Arrays in and arrays out. clustering.py has distances, k-medoids and Ward's tree."""
