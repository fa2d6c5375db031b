"""From series of reservoir ages to regions, and what is measured of those.

features.py   normalises the series, and compares records that cover different times
cluster.py    parts them and chooses how many regions; `cluster`, `sweep` and `linkage`
summary.py    joins labels to their series again; `summary`, `offsets` and `locate`
"""
