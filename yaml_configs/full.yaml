# `growth` with the propagation of gravitational waves: 32 patterns and 180 elements.

base: growth

sectors:
  E: [w_modes, w_smooth]
  rd: [ruler]
  SN: [survey_trends, survey_offsets, low_z, sn_evolution]
  pert: [growth_modes]
  GW: [friction_modes, xi]

likelihood:
  cobaya_sectors.likelihoods.DESIBAO:
  cobaya_sectors.likelihoods.Planck2018:
  cobaya_sectors.likelihoods.CMBLensing:
  cobaya_sectors.likelihoods.Growth:
  cobaya_sectors.likelihoods.KiDSLegacy:
  cobaya_sectors.likelihoods.Sirens:
  cobaya_sectors.likelihoods.SpectralSirens:

sampler:
  Evidence: {precision: 0.025}
