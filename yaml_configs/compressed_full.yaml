# `compressed_growth` with the propagation of gravitational waves: 32 patterns and 48 elements.
# Its one siren, GW170817, is too near to test propagation, so ln B_GW stays near 0.

base: compressed

sectors:
  E: [w_modes]
  rd: [ruler]
  SN: [survey_modes, low_z]
  pert: [growth_modes]
  GW: [friction_modes]

likelihood:
  cobaya_sectors.likelihoods.DESIBAO:
  cobaya_sectors.likelihoods.CompressedCMB: {primordial: true}
  cobaya_sectors.likelihoods.Growth:
  cobaya_sectors.likelihoods.CMBLensing:
  cobaya_sectors.likelihoods.Sirens:

sampler:
  Evidence: {precision: 0.02}
