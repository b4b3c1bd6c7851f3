# A starting point for params_file:= and --config. docs/settings.md lists every setting.
/**:
  ros__parameters:
    target_frame: ""
    max_range: 3.0
    spacing: 0.003
