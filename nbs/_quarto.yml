# nbdev also writes nbdev.yml and insists on finding it. It is not included here: it describes a
# hosted site and repository.
project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, styles.scss]
    toc: true
    # Browsers draw MathML themselves, so formulas need no script from the network.
    html-math-method: mathml
    code-overflow: scroll
    tbl-colwidths: false
    grid:
      sidebar-width: 270px
      body-width: 880px
      margin-width: 220px

filters: [readme_links.lua]

website:
  title: covshift_nb
  page-navigation: true
  search:
    location: sidebar
    type: overlay
  sidebar:
    style: docked
    collapse-level: 1
    # contents.ipynb gives the same order of reading. Elsewhere, pages follow their files' numbers.
    contents:
      - text: Overview
        href: index.ipynb
      - section: The book
        contents:
          - contents.ipynb
          - notation.ipynb
          - text: "1. The problem and the density ratio"
            href: ratios/01_identity.ipynb
          - text: "2. The logistic ratio"
            href: ratios/06_logistic.ipynb
          - section: "3. The two-stage model"
            contents:
              - learners/01_classifiers.ipynb
              - learners/05_two_stage.ipynb
          - text: "4. The integrated objective"
            href: learners/02_integrated_objective.ipynb
          - text: "5. Convexity"
            href: learners/04_convexity.ipynb
          - section: "6. Kernels"
            contents:
              - core/07_kernels.ipynb
              - learners/03_integrated.ipynb
          - section: "7. Kernel mean matching"
            contents:
              - ratios/09_mean_matching.ipynb
              - ratios/10_kmm.ipynb
          - section: "8. Other ratios"
            contents:
              - ratios/07_kliep.ipynb
              - ratios/08_ulsif.ipynb
              - ratios/11_kde.ipynb
          - section: "9. Tuning"
            contents:
              - learners/09_tuning.ipynb
              - learners/10_search.ipynb
              - learners/18_variances.ipynb
          - section: "10. The paper's experiments"
            contents:
              - experiments/09_spam.ipynb
              - experiments/10_text.ipynb
              - experiments/11_landmine.ipynb
          - section: "11. When weights help"
            contents:
              - experiments/14_when_weights_help.ipynb
              - learners/11_gain.ipynb
          - section: "12. Diagnosis"
            contents:
              - assess/02_shift_test.ipynb
              - workflow/01_diagnosis.ipynb
          - section: "13. The score on the target"
            contents:
              - assess/06_metrics.ipynb
              - assess/11_estimate.ipynb
          - section: "14. Real shifts"
            contents:
              - assess/08_drift.ipynb
              - ratios/19_label_shift.ipynb
          - text: "15. A few labels"
            href: assess/09_few_labels.ipynb
          - text: "16. Conformal prediction"
            href: assess/12_conformal.ipynb
          - text: "17. Self-training"
            href: learners/14_self_training.ipynb
          - text: "18. Univariate filters"
            href: filters/02_univariate.ipynb
          - section: "19. Relief and probes"
            contents:
              - filters/06_relief.ipynb
              - filters/08_probes.ipynb
          - text: "20. The poster's experiments"
            href: experiments/12_nips2003.ipynb
          - glossary.ipynb
          - bibliography.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: Reference
        contents:
          - reference.qmd
          - examples.ipynb
      - section: Benchmarks
        contents: benchmarks/*.ipynb
      - section: Internals
        contents:
          - section: The core
            contents:
              - core/01_inputs.ipynb
              - core/02_losses.ipynb
              - core/03_blocks.ipynb
              - core/04_objective.ipynb
              - core/05_directions.ipynb
              - core/06_solver.ipynb
              - core/08_design.ipynb
              - core/09_weights.ipynb
              - core/10_lazy.ipynb
              - core/11_cluster.ipynb
              - core/12_notices.ipynb
              - core/13_two_sample.ipynb
              - core/14_copies.ipynb
              - core/15_rare_classes.ipynb
              - core/16_compiled.ipynb
          - section: Tables
            contents: tables/*.ipynb
          - section: Weights
            contents:
              - ratios/02_held_out.ipynb
              - ratios/03_calibration.ipynb
              - ratios/04_penalty.ipynb
              - ratios/05_penalized.ipynb
              - ratios/12_classifier.ipynb
              - ratios/13_smooth_models.ipynb
              - ratios/14_sharp_models.ipynb
              - ratios/15_auto.ipynb
              - ratios/16_propensity.ipynb
              - ratios/17_overlap.ipynb
              - ratios/18_weighing.ipynb
          - section: Learners
            contents:
              - learners/06_real_data.ipynb
              - learners/07_task.ipynb
              - learners/08_wrapper.ipynb
              - learners/12_strength.ipynb
              - learners/13_adapted.ipynb
              - learners/15_balance.ipynb
              - learners/16_transductive.ipynb
              - learners/17_correction.ipynb
          - section: Assessment
            contents:
              - assess/01_columns.ipynb
              - assess/03_regions.ipynb
              - assess/04_context.ipynb
              - assess/05_findings.ipynb
              - assess/07_label_model.ipynb
              - assess/10_evidence.ipynb
              - assess/13_means.ipynb
              - assess/14_scored.ipynb
              - assess/15_alerts.ipynb
              - assess/16_stream.ipynb
          - section: Feature selection
            contents:
              - filters/01_moments.ipynb
              - filters/03_differences.ipynb
              - filters/04_distances.ipynb
              - filters/05_neighbors.ipynb
              - filters/07_relieff.ipynb
              - filters/09_selector.ipynb
              - filters/10_svm.ipynb
              - filters/11_bayes.ipynb
              - filters/12_threshold.ipynb
              - filters/13_chains.ipynb
          - section: Reports
            contents: report/*.ipynb
          - section: The whole job
            contents:
              - workflow/02_models.ipynb
              - workflow/03_predictor.ipynb
              - workflow/04_saving.ipynb
              - workflow/05_analysis.ipynb
              - workflow/06_monitor.ipynb
              - workflow/07_upgrade.ipynb
          - section: Experiments
            contents:
              - experiments/01_protocol.ipynb
              - experiments/02_methods.ipynb
              - experiments/03_trials.ipynb
              - experiments/04_runner.ipynb
              - experiments/05_harness.ipynb
              - experiments/06_gains.ipynb
              - experiments/07_figure.ipynb
              - experiments/08_studies.ipynb
              - experiments/13_chain_search.ipynb
              - experiments/15_mixed_mail.ipynb
          - section: Data
            contents: datasets/*.ipynb
          - section: Files
            contents: io/*.ipynb
          - section: The command line
            contents: cli/*.ipynb
