"""Which of the Argo files to read, and from which of them to take each cycle."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xocluster.errors import InputError
from xocluster.io.argo.files import (
    BIOGEOCHEMICAL,
    NO_PROFILES,
    Contents,
    cycle_keys,
    read_contents,
)
from xocluster.io.paths import Paths, find_files, warn_of_skipped
from xocluster.parallel import counted

PROFILE_FILE = re.compile(r"S?[RD]\d+_\d+D?\.nc|\w+_S?prof\.nc", re.IGNORECASE)
FORM = "named as on the GDACs, such as D6901234_001.nc or 6901234_prof.nc"
# Files that their names rule out.
OTHER_FILES = {
    r"B[RD]\d+_\d+D?\.nc": BIOGEOCHEMICAL,
    r"\d+_(meta|tech|B?[RD]?traj)\.nc": NO_PROFILES,
    r".+_aux\.nc": "auxiliary data",
}
UNKNOWN = "not named as a profile file; give its own path to read it"
REPEATED = "its cycles are taken from other files"
SYNTHETIC = f"{REPEATED}; open the S-files alone for their other parameters"


class Choice(NamedTuple):
    """The profiles of the Dataset, in its order."""

    files: list[Contents]
    owners: np.ndarray  # each profile's place among the files
    places: np.ndarray  # and among all the files' profiles, laid end to end
    profiles: np.ndarray

    def mode(self, parameter: str) -> np.ndarray:
        """A parameter's data mode in each profile."""
        return np.concatenate([f.mode(parameter) for f in self.files])[self.places]


def choose_profiles(paths: Paths) -> Choice:
    """Each cycle's primary profile, once. Files that give none are named."""
    found, skipped = _find(paths)
    files = []
    for path in counted(found, len(found)):
        if isinstance(contents := read_contents(path), str):
            skipped[path] = contents
        else:
            files.append(contents)
    if not files:
        named = [f"{path.name} ({cause})" for path, cause in skipped.items()]
        raise InputError(
            f"No Argo profiles in {', '.join(named[:5])}. Give files {FORM}."
        )
    choice = _best_copies(files)
    is_used = np.bincount(choice.owners, minlength=len(files)) > 0
    for file, used in zip(files, is_used, strict=True):
        if not used:
            skipped[file.source.path] = SYNTHETIC if file.is_synthetic else REPEATED
    # A tree has many files that nobody expects to be read, so those are named last.
    expected = {SYNTHETIC: 1, BIOGEOCHEMICAL: 2, NO_PROFILES: 3, REPEATED: 4}
    warn_of_skipped(dict(sorted(skipped.items(), key=lambda s: expected.get(s[1], 0))))
    if is_used.all():
        return choice
    return _best_copies([f for f, used in zip(files, is_used, strict=True) if used])


def _find(paths: Paths) -> tuple[list[Path], dict[Path, str]]:
    """The files to open, and those that their names rule out."""
    entries = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    given = [Path(entry).expanduser() for entry in entries]
    folders = [path for path in given if path.is_dir()]
    rest = [entry for entry, p in zip(entries, given, strict=True) if not p.is_dir()]
    named = find_files(rest, PROFILE_FILE, "Argo", FORM)[0] if rest or not given else []
    folders += [path for path in named if path.is_dir()]
    causes = {
        path: "" if PROFILE_FILE.fullmatch(path.name) else UNKNOWN
        for folder in folders
        for path in _in_tree(folder)
    }
    causes |= {path: "" for path in named if not path.is_dir()}
    for path in causes:
        for pattern, cause in OTHER_FILES.items():
            if re.fullmatch(pattern, path.name, re.IGNORECASE):
                causes[path] = cause
    # One file may be reached by several paths, and is then no copy to be named.
    distinct = {path.resolve(): path for path in sorted(causes) if not causes[path]}
    return list(distinct.values()), {p: causes[p] for p in sorted(causes) if causes[p]}


def _in_tree(folder: Path) -> Iterable[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    found, seen = [], set()
    for parent, inner, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            inner.clear()
            continue
        seen.add(real)
        found += [Path(parent, name) for name in names if ".nc" in name.lower()]
    if not found:
        raise InputError(
            f"No Argo file in {str(folder)!r} or its subfolders. Give files {FORM}, "
            "their folder, or a pattern that matches them."
        )
    return found


def _best_copies(files: list[Contents]) -> Choice:
    profiles = np.concatenate([file.profiles for file in files])
    owners = np.repeat(np.arange(len(files)), [len(file.profiles) for file in files])
    modes = np.concatenate([file.mode("TEMP") for file in files])
    checked = 2 * (modes == b"D") + (modes == b"A")
    is_synthetic = np.array([file.is_synthetic for file in files])
    recency = np.unique([file.updated for file in files], return_inverse=True)[1]
    keys = cycle_keys(profiles)
    ranked = np.lexsort((-recency[owners], is_synthetic[owners], -checked, keys))
    distinct, firsts = np.unique(keys[ranked], return_index=True)
    best_owners = owners[ranked[firsts]][np.searchsorted(distinct, keys)]
    places = np.flatnonzero(owners == best_owners)
    places = places[_order(files, profiles[places], owners[places])]
    return Choice(files, owners[places], places, profiles[places])


def _order(
    files: list[Contents], profiles: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """By float and cycle, the descent first.

    Files of several floats follow whole, or each chunk would have to open them all.
    """
    is_mixed = np.array([np.ptp(f.profiles["platform_number"]) > 0 for f in files])
    is_whole = is_mixed[owners]
    return np.lexsort(
        (
            profiles["repeat"],
            ~profiles["is_descending"],
            profiles["cycle_number"],
            profiles["platform_number"],
            is_whole * profiles["row"],
            is_whole * (owners + 1),
        )
    )
