# The variants of `capsule-nav benchmark`. A file given with --variants adds to these, or replaces one by its name.
#   profile      fast or gentle
#   planners     a list of names, or all; left out, the default of `capsule-nav scan`
#   controllers  likewise
#   perception   false flies without the camera
#   policy       the absolute path of a file from `capsule-nav train policy`
#   abnormality  hiatal-hernia, hourglass or compression, which every stomach is then given
#   foreseen     false plans on the stomach without the abnormality
#   actual       the simulated stomach's shift (m), turn (rad) and scale (a share) from the planned one
#   rig          settings laid over the rig, as in rig.yaml
#   paper        published figures to show beside ours, by column of runs.csv, and by controller where they differ
format_version: 1

variants:
  nominal:
    paper: &published
      coverage_percent: 97.3 ± 2.0
      t97_s: within 50
      localization_mm: 1.87 ± 1.14, no EPM
      heading_deg: 1.89 ± 0.81, no EPM
  gentle:
    profile: gentle
  planners:
    planners: all
    paper: *published
  controllers:
    controllers: all
  paper-noise:
    profile: gentle
    controllers: all
    rig: {disturbances: {field: 0.02, position_noise: 0.003, heading_noise: 0.0349}}
    paper:
      tracking_mse_cm2: {adp: 0.04, paper-pid: 0.57, fuzzy: 0.31}
  heavy-capsule-weak-epm:
    controllers: all
    rig: {disturbances: {capsule_mass: 0.1, epm_moment: -0.1}}
  light-capsule-strong-epm:
    controllers: all
    rig: {disturbances: {capsule_mass: -0.1, epm_moment: 0.1}}
  peristalsis:
    rig: {disturbances: {peristalsis: {depth: 0.007}}}
  latency-60ms:
    rig: {loop: {latency: 0.06}}
  jitter-and-drops:
    rig: {disturbances: {latency_jitter: 0.01, dropped_frames: 0.1}}
  dead-sensors:
    rig: {disturbances: {dead_sensors: [6, 12, 19]}}
  displaced:
    actual: &displaced {shift: 0.01, turn: 0.0873, scale: 0.05}
  displaced-uncorrected:
    actual: *displaced
    perception: false
  bubbles-and-occlusions:
    rig: {disturbances: {bubbles: 60, markers: 12, occlusions: [[6, 0.4], [11, 1.5]]}}
  air:
    rig: {medium: air}
  wireless:
    rig: {camera: {frame_rate: 3}}
  hiatal-hernia:
    abnormality: hiatal-hernia
  hourglass:
    abnormality: hourglass
  compression:
    abnormality: compression
  hiatal-hernia-unforeseen:
    abnormality: hiatal-hernia
    foreseen: false
  hourglass-unforeseen:
    abnormality: hourglass
    foreseen: false
  compression-unforeseen:
    abnormality: compression
    foreseen: false
