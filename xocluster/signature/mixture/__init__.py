"""From features to regimes.

training_set.py  reads the usable profiles once, and takes a sample to fit
coverage.py      gives each profile's float, area and season
scaling.py       sets wild profiles aside, and scales the others' features
gaussians.py     holds a mixture, and fits one by expectation-maximisation (EM)
search.py        finds the best regimes of a given number, and again in resampled floats
counting.py      tells distinct waters from a continuum, and chooses the number
refits.py        keeps those refits, whose votes say how sure a label is
known_water.py   tells which water a model knows
decoder.py       learns the way back from features to a profile
model.py         fits and saves a model
classifier.py    applies one
sweep.py         scores each number of regimes
"""
