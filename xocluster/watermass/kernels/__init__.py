"""Arrays in, arrays out.

unmixing.py    solves one sample's mixture, by least squares under sign constraints
trees.py       sends samples down a forest's trees
regression.py  fits a trend and a seasonal cycle to many series
"""
