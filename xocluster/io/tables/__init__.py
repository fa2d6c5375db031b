"""Delimited text files as one flat CF Dataset.

``reader`` is `open_table`, which takes each file through the others. ``text`` splits it
into ``columns``, as its ``formats`` say, with Ocean Data View's in ``odv``.
``numbers`` and ``times`` give the columns their types, and ``joining`` puts several
files together.
"""
