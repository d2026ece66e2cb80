# `compressed` with growth and lensing: 16 patterns and 24 elements.

base: compressed

sectors:
  E: [w_modes]
  rd: [ruler]
  SN: [survey_modes, low_z]
  pert: [growth_modes]

likelihood:
  cobaya_sectors.likelihoods.DESIBAO:
  cobaya_sectors.likelihoods.CompressedCMB: {primordial: true}
  cobaya_sectors.likelihoods.Growth:
  cobaya_sectors.likelihoods.CMBLensing:

sampler:
  Evidence: {precision: 0.02}
