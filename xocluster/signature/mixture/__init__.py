"""From features to regimes.

training_set.py  reads the usable profiles once, and scales their features
gaussians.py     fits a mixture of a given size, by expectation-maximisation (EM)
counting.py      chooses the number of regimes, and scores each number for ``sweep``
decoder.py       learns the way back from features to a profile
model.py         fits, saves and applies a model, and tells which water it knows
"""
