"""Arrays in and arrays out.

clustering.py has distances and k-medoids, and ward.py has Ward's tree.
"""
