"""ACT DR6's spectra."""

from collections.abc import Mapping
from typing import Any

from cobaya_sectors.options import require_flag
from cobaya_sectors.physics.cmb.emulator import LMAX
from cobaya_sectors.theory.full_spectra import Contents, FullSpectra


class ACTDR6(FullSpectra):
    """ACT DR6 CMB-only TT, TE and EE, normalised, alone or with Planck 2018 at lower ℓ."""

    with_planck: bool
    _highest_multipole = LMAX

    @classmethod
    def contents(cls, options: Mapping[str, Any]) -> Contents:
        planck = require_flag(options["with_planck"], "ACTDR6: with_planck")
        return Contents(planck=planck, low_tt=planck, act=True)
