# The default catalog with growth rates, cosmic shear and modified gravity: 16 patterns, 60 elements.

base: geometry

sectors:
  E: [w_modes, w_smooth]
  rd: [ruler]
  SN: [survey_trends, survey_offsets, low_z, sn_evolution]
  pert: [growth_modes]

likelihood:
  cobaya_sectors.likelihoods.DESIBAO:
  cobaya_sectors.likelihoods.Planck2018:
  cobaya_sectors.likelihoods.CMBLensing:
  cobaya_sectors.likelihoods.Growth:
  cobaya_sectors.likelihoods.KiDSLegacy:
