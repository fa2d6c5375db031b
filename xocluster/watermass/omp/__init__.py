"""Optimum multiparameter analysis: from a table of end members to fractions.

end_members.py   reads and checks a table, with its subtypes and classes of density
estimation.py    completes a table from the samples, and follows its drift
mixing_model.py  turns the options into the problem, and solves that on arrays
fractions.py     puts the problem to a Dataset, for fractions and their uncertainty
"""
