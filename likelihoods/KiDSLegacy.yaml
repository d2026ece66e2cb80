# KiDS-Legacy's cosmic shear: a normalised Gaussian in 6 COSEBIs of 21 pairs of redshift bins.
# It adds the parameters logA and ns.

# marginalised, or sampled (as the parameter logT_AGN; an evidence then takes 20 times the calls)
feedback: marginalised
# hmcode (all scales), or cut (only the combinations of COSEBIs that linear theory describes)
nonlinear: hmcode
# A factor on the widths of KiDS's priors on redshifts and alignments, which are marginalised.
nuisance_widths: 1.0
# summary (built in), or release (from cobaya-install; needs astropy)
source: summary

type: shear
speed: 2000
