"""Published constraints on H0, M_B, ω_b and S8, by name. Asymmetric errors are averaged."""

from typing import NamedTuple

from cobaya_sectors.physics.effects import NO_EFFECT, Effect

# Labels for `BlockLikelihood.observations`.
LADDER = "the local distance ladder"
KIDS, DES = "the cosmic shear of KiDS", "the cosmic shear of DES"
_DEUTERIUM, _DELAYS = "the primordial deuterium", "time delays"
# How the modules of Cobaya's own likelihoods of the ladder begin.
STOCK_LADDERS = ("cobaya.likelihoods.H0.", "cobaya.likelihoods.sn.pantheonplusshoes")


class Published(NamedTuple):
    parameter: str
    mean: float
    error: float
    title: str
    # Its key in Constraints.bibtex.
    reference: str
    # The observations behind it. Two constraints that share one are not independent.
    observed: tuple[str, ...]


CONSTRAINTS = {
    "sh0es_2022": Published("H0", 73.04, 1.04, "SH0ES 2022", "Riess:2021jrx", (LADDER,)),
    "sh0es_2024": Published("H0", 73.17, 0.86, "SH0ES 2024", "Breuval:2024lsv", (LADDER,)),
    "cchp_2024": Published("H0", 70.39, 1.94, "CCHP 2024", "Freedman:2024eph", (LADDER,)),
    "h0dn_2025": Published("H0", 73.50, 0.81, "H0DN 2025", "H0DN:2025", (LADDER,)),
    "tdcosmo_2025": Published("H0", 71.6, 3.6, "TDCOSMO 2025", "TDCOSMO:2025", (_DELAYS,)),
    "bbn_2024": Published("ombh2", 0.02218, 0.00055, "BBN 2024", "Schoneberg:2024", (_DEUTERIUM,)),
    "cooke_2018": Published("ombh2", 0.02166, 0.00019, "BBN 2018", "Cooke:2017cwo", (_DEUTERIUM,)),
    "kids_legacy": Published("S8", 0.815, 0.0185, "KiDS-Legacy", "Wright:2025xka", (KIDS,)),
    "kids_1000": Published("S8", 0.759, 0.0225, "KiDS-1000", "KiDS:2020suj", (KIDS,)),
    "des_y3": Published("S8", 0.776, 0.017, "DES Y3", "DES:2021wwk", (DES,)),
    "des_y3_kids_1000": Published(
        "S8", 0.790, 0.016, "DES Y3 + KiDS-1000", "DESKiDS:2023", (DES, KIDS)
    ),
    "hsc_y3": Published("S8", 0.769, 0.0325, "HSC Y3", "Li:2023tui", ("the cosmic shear of HSC",)),
}

# On the scale of Pantheon+'s magnitudes. H0DN's is our run of its public network, without the
# supernovae of the Hubble flow.
ABSOLUTE_MAGNITUDES = {
    "sh0es_2022": Published("M_B", -19.253, 0.027, "SH0ES 2022", "Riess:2021jrx", (LADDER,)),
    "h0dn_2025": Published("M_B", -19.2561, 0.0233, "H0DN 2025", "H0DN:2025", (LADDER,)),
}

# What a result says of a constraint, by its observations or its parameter.
CAVEATS = {
    LADDER: "assumes a smooth expansion at low redshift, and takes supernovae that any compilation "
    "beside it holds too. PantheonPlusSH0ES, or PantheonPlus with an M_B, does neither.",
    _DELAYS: "was inferred in flat ΛCDM, with Ωm from Pantheon+, and is only approximate under "
    "other models.",
    "S8": "was inferred in flat ΛCDM, and is only approximate under other models.",
}

# For each parameter: the effects under which its published value means something else, and why.
SPOILED_BY = {
    "H0": (NO_EFFECT, ""),
    "ombh2": (Effect.RADIATION, "assumes the standard N_eff during nucleosynthesis"),
    "S8": (Effect.GRAVITY, "assumes general relativity in turning shear into S8"),
}
