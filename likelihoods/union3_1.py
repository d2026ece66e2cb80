"""The Union3.1 supernova likelihood."""

from cobaya_sectors.theory.supernovae import SupernovaRelease


class Union3_1(SupernovaRelease):
    """Union3.1: Union3 with consistent host masses, at 22 nodes (arXiv:2601.19424)."""

    _release = "union3_1"

    def notes(self) -> list[str]:
        if self.source != "summary":
            return super().notes()
        copied = "Union3.1's summary comes from two third parties' conversions of its FITS file."
        return [*super().notes(), copied]
