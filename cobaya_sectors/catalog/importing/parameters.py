"""A stock input's parameters become the baseline's priors, and the models that vary the rest."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cobaya.tools import get_external_function

from cobaya_sectors.catalog.importing.changes import Change, Kind
from cobaya_sectors.catalog.importing.likelihoods import Likelihoods
from cobaya_sectors.catalog.importing.renaming import (
    CODE_NAMES,
    Entries,
    arguments,
    body,
    formula,
    is_input,
    rewrite,
    substituted,
)
from cobaya_sectors.physics.cosmology import DERIVED
from cobaya_sectors.physics.matter import RANGES
from cobaya_sectors.physics.sectors import KNOWN, switch_name
from cobaya_sectors.sectors.baseline import baseline_parameters, primordial_parameters
from cobaya_sectors.sectors.model import SectorModel
from cobaya_sectors.sectors.registry import MODELS, baseline_values, make_model
from cobaya_sectors.theory.inputs import FIXED_PHYSICS

_ANGLES = ("cosmomc_theta", "thetastar", "theta_s_100", "100*theta_s", "theta_star_100")
# The range in which Cobaya's inputs solve θ for H0.
_H0_RANGE = (20, 100)
# The values at which parameters without a model change nothing.
_NEUTRAL = {"Alens": 1, "nrun": 0, "nrunrun": 0, "r": 0, "meffsterile": 0, "omegal": 0, "fde_zc": 0}
# N_eff = 3.046 is the older value of the same standard model.
_OLDER_N_EFF = 0.003
_OF_A_CODE = {
    *CODE_NAMES,
    *_NEUTRAL,
    "nt",
    "n_t",
    "sigma8",
    "zc",
    "deltazrei",
    "num_massive_neutrinos",
}
TAU_ONCE = "ACTDR6's constraint on τ takes the place of this prior, which would count it twice."
_AS_FUNCTIONS = {
    ("ombh2", "omegab"): "lambda omegab, H0: omegab * (H0 / 100)**2",
    ("omch2", "omegac"): "lambda omegac, H0: omegac * (H0 / 100)**2",
    ("omch2", "omegam"): "lambda omegam, ombh2, H0: omegam * (H0 / 100)**2 - ombh2 - 0.000644",
}


@dataclass
class Parameters:
    """The translation of a `params` block, from the `entries` under our names."""

    entries: Entries
    likelihoods: Likelihoods
    changes: list[Change]
    models: list[SectorModel] = field(default_factory=list)
    # The value of each fixed parameter that the catalog does not list.
    constants: dict[str, str] = field(default_factory=dict)
    _replaced: set[str] = field(default_factory=set)

    def translate(self, H0_range: Any) -> None:
        self._sample_H0(H0_range)
        self._by_logarithm("As", "logA", "np.log(1e10 * ({}))", 1e-10 * math.exp(3))
        self._by_logarithm("zc", "log10_zc", "np.log10({})", 10**3)
        self._complete_baseline()
        self._count_tau_once()
        self._drop_restated()
        self._choose_models()
        self._drop_unread()
        self._drop_underivable()
        if self.likelihoods.fit_structure:
            cause = "growth and lensing are fitted in that range only"
            for name, (low, high) in RANGES.items():
                self.narrow(name, low, high, cause, "ln Z of every element rises alike, by")

    def narrow(self, name: str, low: float, high: float, cause: str, effect: str) -> bool:
        """Cut a uniform prior to a range. Tell whether that changed it."""
        prior = self.entries.get(name, {}).get("prior")
        ends = _ends(prior)
        if not ends or ends == (cut := (max(ends[0], low), min(ends[1], high))) or cut[0] >= cut[1]:
            return False
        self.entries[name]["prior"] = {"min": cut[0], "max": cut[1]}
        gain = math.log((ends[1] - ends[0]) / (cut[1] - cut[0]))
        told = (
            f"its prior [{ends[0]:g}, {ends[1]:g}] becomes [{cut[0]:g}, {cut[1]:g}], as {cause}. "
            f"If the posterior lies inside, {effect} {gain:.2f}."
        )
        kept = (Kind.KEPT, name)
        self.changes[:] = [change for change in self.changes if change[:2] != kept]
        self._note(Kind.REPLACED, name, told)
        return True

    def _note(self, kind: Kind, what: str, effect: str) -> None:
        self.changes.append(Change(kind, what, effect))

    def _behind(self, names: Iterable[str]) -> set[str]:
        """Return the names with all the parameters that their functions take."""
        found = set(names)
        more = {each for name in found for each in arguments(formula(self.entries.get(name, {})))}
        return found if more <= found else self._behind(found | more)

    def _sample_H0(self, H0_range: Any) -> None:
        angle = next((name for name in _ANGLES if is_input(self.entries.get(name, {}))), None)
        if angle is None:
            return
        names = [name for name in self.entries if name in self._behind([angle]) - _OF_A_CODE]
        priors = [self.entries.pop(name).get("prior") for name in names]
        low, high = H0_range or _H0_RANGE
        self.entries["H0"] = {"prior": {"min": low, "max": high}}
        self._replaced.add("H0")
        told = (
            f"H0 is sampled instead, uniform on [{low:g}, {high:g}]. A flat prior in θ weights H0 "
            "by ∂θ/∂H0, which hardly varies over a posterior with BAO or supernovae, but favours "
            "low H0 where the CMB alone leaves it free. That slope and the range of θ differ "
            "between models, so ln B is not that of the prior in θ."
        )
        if any(map(_ends, priors)):
            self._note(Kind.REPLACED, ", ".join(names), told)
        else:
            told = f"θ's value or prior has gone, and H0 is uniform on [{low:g}, {high:g}]. "
            self._note(Kind.LEFT_OUT, ", ".join(names), told + "Use Constraints on thetastar.")

    def _by_logarithm(self, theirs: str, ours: str, template: str, at_3: float) -> None:
        """We take the logarithm of As or z_c. The input may sample that, or anything else."""
        if not is_input(entry := self.entries.get(theirs, {})):
            return
        inner = arguments(formula(entry))
        if inner == [ours] and math.isclose(get_external_function(entry["value"])(3.0), at_3):
            self.entries[ours].pop("drop", None)
            self.entries[theirs] = {"derived": entry["value"], "latex": entry.get("latex", theirs)}
        elif ours in inner:
            self.entries.pop(theirs)
            self.entries[ours].pop("drop", None)
            self._note(Kind.REPLACED, theirs, f"{ours} is taken as {template.format(theirs)}.")
            return
        else:
            value = f"lambda {', '.join(inner or [theirs])}: {template.format(body(theirs, entry))}"
            self.entries[ours] = {"value": value}
            for name in inner or [theirs]:
                self.entries[name]["drop"] = True
            if inner:
                self.entries[theirs] = {"derived": entry["value"]}
        self._note(Kind.TRANSLATED, theirs, f"the engine takes {ours}, with the same prior.")

    def _complete_baseline(self) -> None:
        for (ours, theirs), function in _AS_FUNCTIONS.items():
            if not is_input(self.entries.get(ours, {})) and is_input(self.entries.get(theirs, {})):
                self.entries[ours], self.entries[theirs]["drop"] = {"value": function}, True
                self._note(Kind.TRANSLATED, theirs, f"{ours} is its function, with the same prior.")
        defaults = baseline_parameters() | primordial_parameters(*self.likelihoods.primordial)
        for name in sorted(defaults):
            if not is_input(self.entries.get(name, {})):
                self.entries.pop(name, None)
                low, high = (defaults[name]["prior"][end] for end in ("min", "max"))
                self._note(Kind.ADDED, name, f"it is sampled, uniform on [{low:g}, {high:g}].")
        if not is_input(self.entries.get("mnu", {})):
            self.entries["mnu"] = {"value": FIXED_PHYSICS["mnu"]}
            told = (
                "the baseline has one neutrino of 0.06 eV, as CAMB does. CLASS's default has none."
            )
            self._note(Kind.ADDED, "mnu", told)

    def _count_tau_once(self) -> None:
        prior = self.entries.get("tau", {}).get("prior")
        if self.likelihoods.adds_tau and prior and not _ends(prior):
            self.entries["tau"]["prior"] = primordial_parameters("tau")["tau"]["prior"]
            self._replaced.add("tau")
            self._note(Kind.REPLACED, "tau", TAU_ONCE)

    def _drop_restated(self) -> None:
        neutral = _NEUTRAL | baseline_values() | FIXED_PHYSICS
        for name, entry in [*self.entries.items()]:
            value = entry.get("value")
            if name in map(switch_name, KNOWN):
                self._note(Kind.UNUSED, name, "each element sets the switches.")
            elif name not in neutral or not isinstance(value, int | float):
                continue
            elif math.isclose(value, neutral[name], abs_tol=1e-9):
                self._note(Kind.UNUSED, name, "fixed as the baseline has it.")
            elif name == "nnu" and abs(value - neutral[name]) < _OLDER_N_EFF:
                self._note(Kind.REPLACED, name, f"N_eff is {neutral[name]}, and not {value:g}.")
            else:
                continue
            del self.entries[name]
            self.constants[name] = repr(value)
        rewrite(self.entries, self.constants)

    def _choose_models(self) -> None:
        """Take the models that cover most of the changed parameters, and have the fewest."""
        changed = {name for name, entry in self.entries.items() if is_input(entry)}
        neutral = _NEUTRAL | baseline_values() | FIXED_PHYSICS
        offered = [make_model(name, {}, "import") for name in MODELS]
        fitting = [each for each in offered if each.parameters().keys() <= changed | neutral.keys()]

        def merit(model: SectorModel) -> tuple[int, int]:
            return len(changed & model.parameters().keys()), -len(model.parameters())

        while merit(model := max(fitting, key=merit))[0]:
            self.models.append(model)
            own = [name for name in model.parameters() if name in changed]
            changed -= model.parameters().keys()
            self.entries |= {n: {"value": neutral[n]} for n in model.parameters() if n not in own}
            told = f"the model {model.name} ({model.description}), against a baseline without it."
            self._note(Kind.TRANSLATED, ", ".join(own), told)
            if "Alens" in own and "CMBLensing" in self.likelihoods.ours:
                told = "ours smooths the spectra only. CAMB's also scales the lensing potential."
                self._note(Kind.REPLACED, "Alens", told)
            for name, cut in model.prior_cuts().items():
                told = f"{model.name}'s cut, {cut}. The prior is normalised to what it leaves."
                self._note(Kind.ADDED, name, told)
            self._free_baseline_of({name: neutral[name] for name in own if name in neutral})

    def _free_baseline_of(self, values: Mapping[str, float]) -> None:
        """The baseline lacks a model's parameters, and must have the same prior as the model."""
        for name in sorted(self._behind([*baseline_parameters(), "rdrag"]) & self.entries.keys()):
            function = self.entries[name].get("value")
            if taken := {
                each: repr(values[each]) for each in arguments(function) if each in values
            }:
                self.entries[name]["value"] = substituted(function, taken)
                self._replaced.add(name)
                held = ", ".join(f"{each} = {value}" for each, value in taken.items())
                told = f"its function takes {held} in every element, which moves its prior's edges "
                self._note(Kind.REPLACED, name, told + "and the meaning of its other arguments.")

    def _drop_unread(self) -> None:
        likelihoods = self.likelihoods
        read = {*baseline_parameters(), *likelihoods.primordial, *likelihoods.read_by_kept, "rdrag"}
        read.update(*(model.parameters() for model in self.models))
        read |= {"A_planck"} if "Planck2018" in likelihoods.ours else set()
        read |= {"A_act", "P_act"} if "ACTDR6" in likelihoods.ours else set()
        if likelihoods.kept:
            # Nothing says which parameters a foreign likelihood takes.
            dropped = {name for name, entry in self.entries.items() if entry.get("drop")}
            read |= self.entries.keys() - _OF_A_CODE - likelihoods.nuisances.keys() - dropped
        inputs = [name for name, entry in self.entries.items() if is_input(entry)]
        read = self._behind(read.intersection(inputs))
        idle = self._behind({"logA", "ns", "tau"})
        for name in inputs:
            if name in read:
                if name not in self._replaced:
                    same = "prior" if "prior" in self.entries[name] else "value or function"
                    self._note(Kind.KEPT, name, f"with the same {same}.")
                continue
            entry = self.entries.pop(name)
            if name in likelihoods.nuisances:
                self._note(Kind.UNUSED, name, f"they go with {likelihoods.nuisances[name]}.")
            elif name in idle:
                self._note(Kind.UNUSED, name, "none of the catalog's likelihoods reads them.")
            else:
                how = "varied" if "prior" in entry else "set"
                told = (
                    f"no built-in model or likelihood has them {how}, so they keep their standard "
                )
                self._note(Kind.LEFT_OUT, name, told + "values, if any. See docs/extending.md.")

    def _drop_underivable(self) -> None:
        known = {name for name, entry in self.entries.items() if is_input(entry)}
        outputs = [name for name in self.entries if name not in known]
        for name in outputs:
            computed = name in DERIVED and (name != "zrei" or "tau" in known)
            if computed and not formula(self.entries[name]):
                known.add(name)
        functions = {name: each for name in outputs if (each := formula(self.entries[name]))}
        # One function may take another, in any order.
        for _ in functions:
            known |= {name for name, each in functions.items() if known >= {*arguments(each)}}
        for name in outputs:
            if name in known:
                self._note(Kind.KEPT, name, "derived, as before.")
            else:
                del self.entries[name]
                told = "derived parameters that the chains will lack. `table` gives σ8 and S8."
                self._note(Kind.UNUSED, name, told)


def _ends(prior: Any) -> tuple[float, float] | None:
    """Return the range of a uniform prior, or None for any other."""
    if isinstance(prior, Mapping):
        uniform = prior.get("dist", "uniform") == "uniform" and prior.keys() >= {"min", "max"}
        return (prior["min"], prior["max"]) if uniform else None
    return (prior[0], prior[1]) if isinstance(prior, list | tuple) else None
