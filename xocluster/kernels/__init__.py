"""Array code that methods share, and how all kernels are compiled and threaded.

``compiling`` has the decorators and their disk cache, and ``threads`` runs kernels side
by side. ``bridging`` interpolates one series across short gaps, ``levels`` does so for
many profiles, and ``union_find`` joins sets.
Import from the file itself, so that numba is loaded only when a kernel is needed.
"""
