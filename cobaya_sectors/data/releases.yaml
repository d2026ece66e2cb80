# The pinned BAO, supernova, growth and shear releases.

# Each is its name on GitHub, a commit, and any folder in which Cobaya's own installer puts it.
repositories:
  bao_data: [CobayaSampler/bao_data, b7b8a36e9bccb063081f811f323cada21ab5fbdd, bao_data]  # v2.6
  sn_data: [CobayaSampler/sn_data, 61d96434cafc2770928322c38e5a750e686368ae, sn_data]  # v1.8
  pantheon: [PantheonPlusSH0ES/DataRelease, c447f0fea703fcd0fff57de5000947b5ca81286b]
  dovekie: [des-science/DES-SN5YR, f694603d1d7039e333ab11f7b42f5ab4b046e3ba]
  union: [rubind/union3_release, d0240442c0a366b8853fc6091474ca314227d956]
  cosmosis: [cosmosis-developers/cosmosis-standard-library,
    3a1760278afb353af2ad638073955fa99d84b150]
  kids: [cosmosis-developers/cosmosis-standard-library,  # where KiDS added its files
    bfac48f0f3a0da4f6230deb2f51a8904d4c9e905]

# Each file, by its role, is a repository, a path in it, and a checksum.
releases:
  desi_dr2:
    title: DESI DR2 BAO
    table: [bao_data, desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_mean.txt,
      "9ac154ab583ce759c0f7eef3c978c7c70a6ead2d18774caceadf1a350a640585"]
    covariance: [bao_data, desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_cov.txt,
      "252a143274c8a07c78694c119617d36594f6d7965d00319ca611c6ffb886e509"]
  desi_dr1:
    title: DESI DR1 BAO
    table: [bao_data, desi_2024_gaussian_bao_ALL_GCcomb_mean.txt,
      "dd2873a0b88459a491af3c0c0307ba059f62df9211d5b976760f310565a1be68"]
    covariance: [bao_data, desi_2024_gaussian_bao_ALL_GCcomb_cov.txt,
      "bbafa9074b51cf1a45e0d10e4f37db8c0e80a5d1d1788857abb7fc49fb21abcc"]
  pantheon_plus:
    title: Pantheon+
    table: [sn_data, PantheonPlus/Pantheon+SH0ES.dat,
      "1cb0fc379ef066afdc2ffd1857681cc478024570d8a3eba284fb645775198cf8"]
    covariance: [sn_data, PantheonPlus/Pantheon+SH0ES_STAT+SYS.cov,
      "abf806d966485e64afdb359c87bffc0ecc00d05eff0a31ced66f247385df0fdc"]
    stat_covariance: [pantheon, Pantheon+_Data/4_DISTANCES_AND_COVAR/Pantheon+SH0ES_STATONLY.cov,
      "git:bd0fef3f25150a3aee5100b3f35c895cbdf63235"]
  union3:
    title: Union3
    table: [sn_data, Union3/lcparam_full.txt,
      "a840fe71c606bda11b869dbfcacc21c0199a5dc393f3790d10a7b58de97deae7"]
    covariance: [sn_data, Union3/mag_covmat.txt,
      "64c79abd24bf5154bc1e38ad0c031e31dd6247cdcc5ca930829698169809a146"]
  union3_1:
    title: Union3.1
    table: [union, mu_mat_union3.1_UNITY1.8_template_cosmo=2_0_mu.fits,
      "bfebb15f64f2c39eb33fca91a6b370cfaebbe8946fcdd58c8d1019ea302482b9"]
  des_dovekie:
    title: DES-Dovekie
    table: [sn_data, DES-Dovekie/DES-Dovekie_HD.csv,
      "c614821f2108f97279b753d1376b4200006ab0e95ab218d081db733fe7afd372"]
    covariance: [sn_data, DES-Dovekie/covtot_inv_000.npz,
      "ffd3124b32148b1372bd95fda9299269f0352a9f8eee02d416c610e38495463b"]
    stat_covariance: [dovekie, 4_DISTANCES_COVMAT/STATONLY.npz,
      "ba596d4f035530e53bf5bf2c24359e2dc00ef6449661a30c83bdbe50ae26f6b2"]
  des_y5:
    title: DES Y5
    table: [sn_data, DESY5/DES-SN5YR_HD.csv,
      "95ab1e9f5460a056de37d2b4e28df73ce0c7fd471baba9fb37f1667f41b7901c"]
    covariance: [sn_data, DESY5/covsys_000.txt,
      "git:95f2a5f6ffab7b1fa5ec0a5099f3bceb55af5b98"]
  des_y6_bao:
    title: DES Y6 BAO
    table: [cosmosis, likelihood/bao/des/y6/chi2profile_dvdesy6_cosmoplanck18_covcosmolike.csv,
      "986ceaf170aef1329ef55ae170dfcff3e2b4a62030af2245914aba4d03f86254"]
  kids_legacy:
    title: KiDS-Legacy cosmic shear
    table: [kids, likelihood/KiDS-Legacy/KiDS_Legacy_cosebis.fits,
      "7c04e0d37e03f86e822937c20c36fb83b9986e0628db4366642dd5e9280ee028"]
    shift_covariance: [kids, likelihood/KiDS-Legacy/Nz_covariance.txt,
      "a84722e6170ddb74232f9b392fefecb1273d610e2893ee1c704a16ac4bad2cfa"]
    alignment_covariance: [kids, likelihood/KiDS-Legacy/massdep_cov.txt,
      "7c47b9b3051a7772e58086f78ec7e136b32a8c9a5bedbd31e8b44580468ab328"]
    priors: [kids, examples/KiDS-Legacy_priors.ini,
      "cdcb3e59714a94748ca0ab6030b832f2bd9e391806ef3eb37e8fd0a43b701669"]
    values: [kids, examples/KiDS-Legacy_values.ini,
      "e8b9d690c7146d0c60b606cd20e151be7730f7e086102fba04b20961222cef71"]
  sdss_dr16_growth:
    title: SDSS DR16 BAO and growth
    lrg_table: [bao_data, sdss_DR16_BAOplus_LRG_FSBAO_DMDHfs8.dat,
      "a098ea4df320ac1c18a9404237a75ae26953e16403a20294beb1d9573be33c56"]
    lrg_covariance: [bao_data, sdss_DR16_BAOplus_LRG_FSBAO_DMDHfs8_covtot.txt,
      "409cabbf4ccf6993053427f5a34d52e6557f2429c17777267459471180e72f96"]
    qso_table: [bao_data, sdss_DR16_BAOplus_QSO_FSBAO_DMDHfs8.dat,
      "cddd6cbbca7dadc910a5e8742f1f2144c066cb347b8ba03ae0bd4876fa06d8ed"]
    qso_covariance: [bao_data, sdss_DR16_BAOplus_QSO_FSBAO_DMDHfs8_covtot.txt,
      "88f844447fb546792769cdf09b4df7b7a7f77a948f02ef371f54a6f7dddb3d41"]
