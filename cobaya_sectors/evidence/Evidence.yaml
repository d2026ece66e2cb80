# The Bayesian evidence by adaptive importance sampling.

# The σ(ln Z) to reach.
precision: 0.01
# A whole number. With none, one is drawn and written to the record.
seed:
# Labels for the record. The random stream derives from the seed and both of them.
dataset:
element:
# The most likelihood calls to make: by default 5,000,000 in batches, or 1,000,000 point by point.
# A run that falls short says so in its record.
max_calls:
# Whether a more general method takes over when the checks of the first one fail.
fallback: true
# The effective draws to make, if the precision takes fewer. The chain is thinned to half of them.
min_ess: 0

# For GetDist: the samples are uncorrelated and have no burn-in. Do not change.
sampler_type: nested
# For Cobaya. Do not change.
supports_periodic_params: true
